"""Loading and validation of gettext .po files, built-in or supplied by a user."""

import gettext
import os
import re
import tomllib
from functools import cache
from pathlib import Path
from string import Formatter
from typing import NamedTuple

from babel.messages import Catalog, Message
from babel.messages.pofile import PoFileError, read_po
from babel.numbers import get_decimal_symbol, get_group_symbol

from kmeans_viz.errors import InputError, warn_caller
from kmeans_viz.i18n.translator import ENGLISH, LANGUAGES, MessageCatalog

LOCALE_DIRECTORY = Path(__file__).with_name("locales")
TEMPLATE_PATH = LOCALE_DIRECTORY / "template.pot"
MIGRATIONS_PATH = Path(__file__).with_name("migrations.toml")
MAX_FILE_BYTES = 2_000_000
OBJECTIVE_PLACEHOLDERS = {"objective", "Objective", "the_objective", "The_objective"}
SAMPLE_COUNTS = (*range(1, 1001), 0, 1_000_000)  # these cover every plural form of every language

_PO_LINE = re.compile(r'(#.*|((msgctxt|msgid|msgid_plural|msgstr|msgstr\[\d\]) +)?"([^"\\]|\\.)*")?')


class Migrations(NamedTuple):
    """The messages of earlier releases that have changed."""

    reworded: dict[str, str]  # the current message for each
    retired: list[str]  # these have no current equivalent


@cache
def load_migrations() -> Migrations:
    return Migrations(**tomllib.loads(MIGRATIONS_PATH.read_text("utf-8")))


@cache
def load_builtin_catalog(code: str) -> MessageCatalog:
    """Load the catalog for `code`, which must be in `LANGUAGES`."""
    if code == ENGLISH.code:
        return ENGLISH
    po = read_po_file(LOCALE_DIRECTORY / f"{code}.po")
    return _create_catalog(po, {get_message_key(entry): get_translations(entry) for entry in filter(is_translated, po)})


def load_user_catalog(file: str | os.PathLike[str]) -> MessageCatalog:
    """Load and validate `file`, taking missing entries from the built-in catalog for its language.

    The result is not cached, so that edits take effect. An entry for a message of an earlier release also translates
    its rewording, unless that has its own entry. Entries with an unknown msgid are ignored with a warning.
    """
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (pathlib's raises for an unknown user)
    template, migrations = _load_template_entries(), load_migrations()
    try:
        po = read_po_file(path)
        form_by_count = _evaluate_plural_rule(po)
        entries = list(filter(is_translated, po))
        keyed = [(get_message_key(entry), entry) for entry in entries if not entry.context]
        migrated = [(migrations.reworded.get(key, key), entry) for key, entry in keyed]
        messages = {
            key: _validate_entry(entry, template[key], po.num_plurals)
            for key, entry in migrated + keyed
            if key in template
        }
    except (OSError, ValueError) as error:
        reason = "Save it as UTF-8." if isinstance(error, UnicodeError) else getattr(error, "strerror", None) or error
        raise InputError(f"The catalog {str(path)!r} cannot be loaded. {reason}") from None
    known_keys = {*template, *migrations.reworded, *migrations.retired}
    if unknown_keys := [key for entry in entries if (key := get_message_key(entry)) not in known_keys or entry.context]:
        warn_caller(
            f"The catalog {str(path)!r} has entries that are ignored, because this release has no such msgid: "
            f"{', '.join(map(repr, unknown_keys[:3]))}{', ...' if len(unknown_keys) > 3 else ''}."
        )
    builtin = find_builtin_catalog(po)
    # The file may order its plural forms differently, so map each of its forms to a built-in one through a count.
    counts = [next((n for n in SAMPLE_COUNTS if form_by_count[n] == form), 2) for form in range(po.num_plurals)]
    form_indices = list(map(gettext.c2py(builtin.plural_rule), counts))
    fallbacks = {
        key: tuple(forms[i] for i in form_indices) if len(forms) > 1 else forms
        for key, forms in builtin.messages.items()
    }
    return _create_catalog(po, fallbacks | messages)


def find_builtin_catalog(po: Catalog) -> MessageCatalog:
    """Return the built-in catalog for the language of `po`, ignoring its region, or English if there is none."""
    language = (po.locale_identifier or "").partition("_")[0].lower()
    return load_builtin_catalog(language) if language in LANGUAGES else ENGLISH


def read_po_file(path: Path) -> Catalog:
    """Parse the UTF-8 file at `path` with Babel, after validating its size and syntax."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"The file is too large: the limit is {MAX_FILE_BYTES:,} bytes.")
    lines = [line.strip() for line in content.decode("utf-8-sig").split("\n")]
    _validate_lines(lines)
    try:
        return read_po(lines, abort_invalid=True)
    except PoFileError as error:
        reason = str(error).rpartition(" on ")[0]
        raise InputError(f"Line {error.lineno + 1}, {lines[error.lineno]}: {reason}.") from None


def get_message_key(entry: Message) -> str:
    """Return the English text by which `entry` is looked up. For a plural entry, this is the singular."""
    return entry.id if isinstance(entry.id, str) else entry.id[0]


def get_translations(entry: Message) -> tuple[str, ...]:
    """Return the translation of each plural form of `entry`."""
    return (entry.string,) if isinstance(entry.string, str) else tuple(entry.string or ())


def is_translated(entry: Message) -> bool:
    """Return whether `entry` is a message, rather than the header, with a translation that is not marked fuzzy."""
    return bool(entry.id) and not entry.fuzzy and any(get_translations(entry))


def find_placeholders(text: str) -> set[str]:
    """Return the replacement fields in `text`, each with its conversion and format specification."""
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(text)
        if name is not None
    }


def _validate_lines(lines: list[str]) -> None:
    """Reject the syntax errors that Babel would ignore or misread."""
    seen, previous = set(), ""
    for number, line in enumerate(lines, 1):
        if not _PO_LINE.fullmatch(line):
            raise InputError(f'Line {number} must have the form msgid "text" or msgstr "text", not {line[:80]!r}.')
        if re.search(r"nplurals *=(?! *[1-6]\b)", line) and line[0] != "#":
            raise InputError(f"The Plural-Forms header on line {number} must have nplurals from 1 to 6.")
        if line.startswith("msgid ") and line != 'msgid ""' and line in seen:
            raise InputError(f"Line {number} repeats an earlier entry, {line}.")
        if line.startswith("msgstr ") and not previous.startswith("msgid"):
            raise InputError(f"Line {number}, {line}, must directly follow a msgid.")
        if line.startswith(("msg", "#")):
            seen.add(previous := line)


@cache
def _load_template_entries() -> dict[str, Message]:
    return {get_message_key(entry): entry for entry in read_po_file(TEMPLATE_PATH) if entry.id}


def _validate_entry(entry: Message, template_entry: Message, plural_form_count: int) -> tuple[str, ...]:
    """Return the translations of `entry`, having verified that formatting them as `template_entry` cannot fail."""
    key, forms = get_message_key(entry), get_translations(entry)
    is_plural, allowed = template_entry.pluralizable, find_placeholders(get_message_key(template_entry))
    if len(forms) != (plural_form_count if is_plural else 1) or not all(forms):
        expected = f"a msgid_plural and {plural_form_count} plural forms, from msgstr[0]" if is_plural else "one msgstr"
        raise InputError(f"The entry {key!r} needs {expected}, but has {sum(map(bool, forms))}.")
    allowed |= ({"n"} if is_plural else set()) | (OBJECTIVE_PLACEHOLDERS if allowed & OBJECTIVE_PLACEHOLDERS else set())
    for form in forms:
        if re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", form):
            raise InputError(f"The entry {key!r} has a control character.")
        try:
            unknown = find_placeholders(form) - allowed
        except ValueError:
            raise InputError(f"The entry {key!r} has an unmatched brace.") from None
        if unknown:
            allowed_text = ", ".join(f"{{{name}}}" for name in sorted(allowed)) or "none"
            raise InputError(f"The entry {key!r} has the placeholder {{{min(unknown)}}}, but may use {allowed_text}.")
    return forms


def _evaluate_plural_rule(po: Catalog) -> dict[int, int]:
    """Return the index of the plural form for each of `SAMPLE_COUNTS`."""
    error = InputError(f"The Plural-Forms header must give each n a form below nplurals, not {po.plural_forms!r}.")
    if re.search(r"[/%](?! *[1-9])", po.plural_expr):  # it could divide by zero
        raise error
    try:
        form_by_count = dict(zip(SAMPLE_COUNTS, map(gettext.c2py(po.plural_expr), SAMPLE_COUNTS), strict=True))
    except ValueError, SyntaxError:
        raise error from None
    if not set(form_by_count.values()) <= set(range(po.num_plurals)):
        raise error
    return form_by_count


def _create_catalog(po: Catalog, messages: dict[str, tuple[str, ...]]) -> MessageCatalog:
    locale = po.locale or ENGLISH.code
    decimal_mark = get_decimal_symbol(locale)
    # A period as the group mark would make "1.534" ambiguous for readers who also know decimal points.
    group_mark = "\N{NO-BREAK SPACE}" if decimal_mark == "," else get_group_symbol(locale)
    return MessageCatalog(po.locale_identifier or ENGLISH.code, messages, po.plural_expr, decimal_mark, group_mark)
