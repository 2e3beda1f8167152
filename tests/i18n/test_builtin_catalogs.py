"""The built-in catalogs have exactly the messages in the source. `python -m kmeans_viz.i18n update` updates them."""

import ast
import re
import shutil

import pytest

import kmeans_viz as kv
from kmeans_viz import text as text_command
from kmeans_viz.i18n import catalogs
from kmeans_viz.i18n.catalogs import (
    LOCALE_DIRECTORY,
    OBJECTIVE_PLACEHOLDERS,
    TEMPLATE_PATH,
    find_placeholders,
    get_message_key,
    get_translations,
    is_translated,
    read_po_file,
)
from kmeans_viz.i18n.translator import LANGUAGES
from kmeans_viz.options import DisplayOptions
from kmeans_viz.text import main

TRANSLATED_LANGUAGES = LANGUAGES[1:]
NO_BREAK = "\N{NO-BREAK SPACE}"


@pytest.fixture(scope="module")
def extracted_catalog():
    return text_command.extract_messages()


def get_message_ids(po):
    return {entry.id for entry in po if entry.id}


def list_translations(language):
    return [form for item in catalogs.load_builtin_catalog(language).messages.values() for form in item]


def normalize_placeholders(text):
    """A translation may take another form of the objective's name."""
    return {"objective" if name in OBJECTIVE_PLACEHOLDERS else name for name in find_placeholders(text)}


def test_template_has_messages_in_source(extracted_catalog):
    assert get_message_ids(read_po_file(TEMPLATE_PATH)) == get_message_ids(extracted_catalog)


@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_every_message_is_translated_with_same_placeholders(extracted_catalog, language):
    po = read_po_file(LOCALE_DIRECTORY / f"{language}.po")
    assert (
        {entry.id for entry in po if is_translated(entry)} == get_message_ids(po) == get_message_ids(extracted_catalog)
    )
    for entry in filter(is_translated, po):
        expected = normalize_placeholders(entry.id[1] if entry.pluralizable else entry.id)
        *singular, last = get_translations(entry)
        assert normalize_placeholders(last) == expected, entry.id
        assert all(normalize_placeholders(form) | {"n"} == expected | {"n"} for form in singular), entry.id


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_builtin_catalogs_pass_user_catalog_validation(language):
    assert vars(catalogs.load_user_catalog(LOCALE_DIRECTORY / f"{language}.po")) == vars(
        catalogs.load_builtin_catalog(language)
    )


def test_message_is_plain_or_plural_and_its_forms_take_same_values():
    """A catalog is looked up by the singular alone, and is checked against that form's placeholders."""
    plurals = {}
    for path in text_command.PACKAGE_DIRECTORY.rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Call)):
            name = getattr(call.func, "attr", getattr(call.func, "id", ""))
            if name in text_command.KEYWORDS and isinstance(call.args[0], ast.Constant):
                one, many = call.args[0].value, call.args[1].value if name == "plural" else None
                assert plurals.setdefault(one, many) == many, one
                assert many is None or find_placeholders(one) | {"n"} == find_placeholders(many) | {"n"}, one


@pytest.mark.parametrize(
    ("language", "error_pattern"),
    [
        ("es", r"^[^¿]*\?|\b(a|de) \{the_objective"),  # "de el" would have to be "del"
        ("de", r'"|\b(mit|von|zu|bei|aus|nach) \{the_objective'),  # the dative has another article
        ("fr", rf"[^{NO_BREAK}][:;?!%»]|«[^{NO_BREAK}]|'|(à|\bde) \{{the_objective"),
        ("pt", r"\b(a|de|em|por) \{the_objective"),
        ("zh", r"[\u4e00-\u9fff][ ,.:;?]|[，。：；？] "),
    ],
)
def test_punctuation_and_articles_follow_language(language, error_pattern):
    assert [text for text in list_translations(language) if re.search(error_pattern, text)] == []


def test_updating_adds_new_messages_drops_old_ones_and_keeps_rest(extracted_catalog, tmp_path, monkeypatch):
    shutil.copytree(LOCALE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    spanish = (tmp_path / "es.po").read_text("utf-8")
    spanish = spanish.replace('"Move the centroids"', '"Move all the centroids"').replace('msgid "Undo"', 'msgid "zzz"')
    (tmp_path / "es.po").write_text(spanish, "utf-8")
    monkeypatch.setattr(text_command, "LOCALE_DIRECTORY", tmp_path)
    monkeypatch.setattr(text_command, "TEMPLATE_PATH", tmp_path / "template.pot")
    monkeypatch.setattr(text_command, "extract_messages", lambda: extracted_catalog)
    main(["update"])
    po = read_po_file(tmp_path / "es.po")
    assert get_message_ids(po) == get_message_ids(extracted_catalog)
    assert {get_message_key(entry) for entry in po if entry.id and not is_translated(entry)} == {
        "Move the centroids",
        "Undo",
    }
    assert po["Move the centroids"].fuzzy and po["Assign the points"].string == "Asignar los puntos"
    written = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    assert not re.search(r"\.py:\d|#: /|-Date|Translator:|python-format", "".join(written.values()))
    main(["update"])
    assert {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()} == written


def test_builtin_catalog_is_cached():
    assert (
        DisplayOptions.from_keywords({"language": "es"}).language
        is DisplayOptions.from_keywords({"language": "es"}).language
    )


@pytest.mark.parametrize("language", ["klingon", "ES", "", 5, ["es"]])
def test_unknown_language_error_lists_languages(language):
    with pytest.raises(kv.InputError, match=r"\.po file.*'en', 'es', 'de', 'fr', 'pt', 'zh'"):
        kv.style(language=language)
