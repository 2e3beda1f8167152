"""Column names: normalization, lookup by name or index, and the header terms of each supported language."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from kmeans_viz.errors import InputError
from kmeans_viz.i18n.characters import replace_surrogates
from kmeans_viz.i18n.translator import create_list_note

type ColumnSelector = str | int | Iterable[str | int] | None


class HeaderTerms(NamedTuple):
    """One language's terms, each field a regex alternation over the output of `normalize_header`."""

    identifier: str  # sufficient alone, or with an entity
    number: str  # an identifier with an entity; alone, only if the values agree
    entity: str  # what a row represents; singular, because a plural names a count
    modifier: str  # like an entity, but alone it may name an amount
    code: str  # complete headers of postal codes
    label: str  # a class label, alone or with an entity or a qualifier
    qualifier: str
    connector: str  # between an identifier or label and its entity
    preposition: str  # between two words, it marks an amount, as in "students per class"
    date: str
    latitude: str
    longitude: str
    total: str  # the label of a summary row
    mean: str


HEADER_TERMS = {
    "en": HeaderTerms(
        identifier="id|identifier|code",
        number="no|nr|num|number|#",
        entity="customer|client|user|student|patient|employee|order|product|subject|individual|participant|respondent"
        "|person|sample|case|record|instance|object|item|(data )?point|obs(ervation)?|row|serial",
        modifier="account|invoice|transaction|ticket|card|store|roll",
        code="zip|zipcode|post(al)?code",
        label="target|class|label|species|cluster|category|group|segment|type|variety|cultivar|outcome|diagnosis",
        qualifier="true|actual|pred(icted)?|k ?means|class|cluster",
        connector="for",
        preposition="on|of|per|with|without|since",
        date="date|datetime|timestamp|birthdate|birthday|dob|(created|updated|modified|joined|hired) (at|on)",
        latitude="lat|latitude|northing",
        longitude="lon|long|lng|longitude|easting",
        total="(grand |sub)?totals?|sum|all|totaal|итого|合計",
        mean="mean|average",
    ),
    "es": HeaderTerms(
        identifier="identificador|identificacion|codigo|dni",
        number="numero|nro|n°",
        entity="cliente|usuario|alumno|estudiante|paciente|empleado|producto|sujeto|individuo|participante"
        "|persona|muestra|caso|observacion|fila",
        modifier="pedido|registro|punto|serie|factura|cuenta|tienda",
        code="codigo postal",
        label="clase|categoria|etiqueta|especie|grupo|segmento|tipo|variedad|diagnostico",
        qualifier="real|verdadera|predicha",
        connector="de|del|de la",
        preposition="por|con|sin|desde|hasta|a la",
        date="fecha",
        latitude="latitud",
        longitude="longitud",
        total="totales|total general|suma",
        mean="media|promedio",
    ),
    "de": HeaderTerms(
        identifier="kennung|kennnummer|kennziffer|identifikationsnummer",
        number="nummer",
        entity="kunde|proband|probe|zeile",
        modifier="kunden|benutzer|nutzer|schuler|studenten|matrikel|patienten|mitarbeiter|personal|bestell"
        "|auftrags|produkt|artikel|teilnehmer|personen|probanden|proben|fall|punkt|zeilen|serien"
        "|rechnungs|konto|lfd|laufende",
        code="plz|postleitzahl",
        label="klasse|kategorie|gruppe|typ|art|sorte|spezies|diagnose",
        qualifier="wahre|echte|vorhergesagte|ziel",
        connector="der|des",
        preposition="pro|je|mit|ohne|seit|bis",
        date="datum|geburtsdatum|bestelldatum",
        latitude="breitengrad|geogra(f|ph)ische breite",
        longitude="langengrad|geogra(f|ph)ische lange",
        total="summe|gesamt|gesamtsumme|gesamtergebnis|insgesamt|totale",
        mean="mittelwert|durchschnitt",
    ),
    "fr": HeaderTerms(
        identifier="identifiant|matricule",
        number="numero|n°",
        entity="client|utilisateur|eleve|etudiant|patient|employe|produit|sujet|individu|personne|echantillon|ligne",
        modifier="commande|serie|facture|compte|magasin|dossier",
        code="code postal",
        label="classe|categorie|etiquette|espece|groupe|variete|diagnostic|cible",
        qualifier="vraie|reelle|predite",
        connector="de|du|d|de la|de l",
        preposition="par|avec|sans|depuis|jusqu a",
        date="date",
        latitude="latitude",
        longitude="longitude",
        total="totaux|total general|somme",
        mean="moyenne",
    ),
    "pt": HeaderTerms(
        identifier="identificador|identificacao|codigo|cpf",
        number="numero|n°",
        entity="cliente|usuario|utilizador|aluno|estudante|paciente|funcionario|produto|individuo|participante"
        "|pessoa|amostra|caso|observacao|linha",
        modifier="pedido|registr?o|ponto|serie|fatura|conta|loja",
        code="codigo postal|cep",
        label="classe|categoria|rotulo|especie|grupo|segmento|tipo|variedade|diagnostico|turma",
        qualifier="real|verdadeira|prevista",
        connector="de|do|da",
        preposition="por|com|sem|desde|ate",
        date="data de (nascimento|compra|venda|cadastro)",  # "data" alone is an English word
        latitude="latitude",
        longitude="longitude",
        total="totais|total geral|soma",
        mean="media",
    ),
    "zh": HeaderTerms(
        identifier="编号|序号|编码|代码|代号|学号|工号|账号|卡号|身份证号",
        number="号|号码",
        entity="样本|样品",
        modifier="客户|顾客|用户|会员|学生|患者|员工|订单|产品|商品|记录|行|城市|地区",
        code="邮编|邮政编码",
        label="类别|类型|分类|种类|类|标签|类标|品种|组别|分组|簇",
        qualifier="真实|实际|预测|聚类|类别|分类",
        connector="的",
        preposition="每",
        date="(出生|订单|交易)?日期",
        latitude="纬度",
        longitude="经度",
        total="合计|总计|总和",
        mean="平均值?|均值",
    ),
}
# Each field matches that field's terms in any language.
TERMS = HeaderTerms(*(f"(?:{'|'.join(field)})" for field in zip(*HEADER_TERMS.values(), strict=True)))


def generate_column_names(count: int) -> tuple[str, ...]:
    """Return names for `count` unnamed columns: "x" and "y", or "x0", "x1", ... if there are more than two."""
    return ("x", "y")[:count] if count <= 2 else tuple(f"x{i}" for i in range(count))


def format_label(label: object) -> str:
    """Convert a frame's column or index `label` to text, joining the levels of a MultiIndex label."""
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def normalize_name(name: str) -> str:
    """Return a lookup key for `name` that ignores case, spacing and Unicode normalization form."""
    return " ".join(unicodedata.normalize("NFKC", replace_surrogates(name)).split()).casefold()


def normalize_header(header: str) -> str:
    """Split `header` into lowercase words without accents, to match `TERMS`: "IDNúmero" gives "id numero"."""
    text = "".join(char for char in unicodedata.normalize("NFKD", header) if not unicodedata.combining(char))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+°?|#", text)).lower() or header


def normalize_row_name(name: object) -> str:
    """Remove case and punctuation, which R rewrites in headers, and the ".0" of a name parsed as a float."""
    return normalize_header(format_label(name).removesuffix(".0")).replace(" ", "")


def deduplicate_headers(labels: Iterable[str]) -> tuple[str, ...]:
    """Collapse the whitespace in `labels`, and rename blank and repeated ones as pandas does."""
    headers: dict[str, None] = {}
    for index, label in enumerate(labels):
        name = stem = " ".join(label.split()) or f"Unnamed: {index}"
        repeat_count = 0
        while name in headers:
            repeat_count += 1
            name = f"{stem}.{repeat_count}"
        headers[name] = None
    return tuple(headers)


def find_map_axes(headers: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the longitude and the latitude, if `headers` are exactly those two, in either order."""
    names = ",".join(map(normalize_header, headers)) if len(headers) == 2 else ""
    for axes, first, second in (((0, 1), TERMS.longitude, TERMS.latitude), ((1, 0), TERMS.latitude, TERMS.longitude)):
        if re.search(rf"\b{first}\d*\b.*,.*\b{second}\d*\b", names):
            return axes
    return None


def find_columns(columns: ColumnSelector, names: Sequence[str], allows_index_strings: bool = True) -> list[int]:
    """Return the index in `names` of each of `columns`. If `allows_index_strings`, "2" may mean index 2."""
    indices = _resolve_selector(columns, names, "columns", allows_index_strings)
    if not indices:
        raise InputError("columns is empty. Name at least one column, or omit the argument.")
    if len(set(indices)) < len(indices):
        raise InputError(f"columns names {names[max(indices, key=indices.count)]!r} more than once.")
    return indices


def remove_excluded_columns(
    default_indices: Iterable[int], exclude_columns: ColumnSelector, names: Sequence[str]
) -> list[int]:
    """Return `default_indices` without the columns in `exclude_columns`, which may be any of `names`."""
    if exclude_columns is None:
        return list(default_indices)
    excluded = set(_resolve_selector(exclude_columns, names, "exclude_columns"))
    remaining = [index for index in default_indices if index not in excluded]
    if not remaining:
        raise InputError("exclude_columns removes every column that would be clustered.")
    return remaining


def _resolve_selector(
    selector: ColumnSelector, names: Sequence[str], parameter: str, allows_index_strings: bool = True
) -> list[int]:
    """Return the index in `names` of each column in `selector`. Errors name `parameter`."""
    keys = [normalize_name(name) for name in names]

    def find_column(column: object) -> int:
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise InputError(f"{parameter} takes names or positions, not {column!r}.")
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        if str(column) in names:
            return names.index(str(column))
        key = normalize_name(str(column))
        matches = [index for index, other in enumerate(keys) if other == key]
        if len(matches) > 1:
            raise InputError(
                f"{column!r} is ambiguous: it matches {create_list_note([repr(names[i]) for i in matches])}."
            )
        if matches:
            return matches[0]
        if allows_index_strings and key in map(str, range(len(names))):
            return int(key)
        raise InputError(f"There is no column {column!r}. The columns are {create_list_note(list(map(repr, names)))}.")

    columns: list[object] = list(selector) if np.iterable(selector) and not isinstance(selector, str) else [selector]
    return list(map(find_column, columns))
