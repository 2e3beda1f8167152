"""`python -m kmeans_viz.text`: generate a .po file for a translator, or update the built-in catalogs."""

import argparse
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import write_po

from kmeans_viz.errors import InputError
from kmeans_viz.i18n.catalogs import LOCALE_DIRECTORY, TEMPLATE_PATH, find_builtin_catalog, read_po_file
from kmeans_viz.i18n.translator import ENGLISH, LANGUAGES

PACKAGE_DIRECTORY = Path(__file__).parent
# The functions whose arguments are messages, with the positions of the singular and plural.
KEYWORDS = {"format_message": None, "format_plural": (1, 2), "mark_translatable": None}
HEADER = r"""# The words of kmeans_viz. Keep each {{placeholder}} as it is. An empty msgstr is passed over.
# The translations that come with the package are model-made.
msgid ""
msgstr ""
"Language: {language}\n"
"Plural-Forms: {plural_forms}\n"
"MIME-Version: 1.0\n"
"Content-Type: text/plain; charset=utf-8\n"
"Content-Transfer-Encoding: 8bit\n"

"""


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, by default those of the process."""
    parser = argparse.ArgumentParser(prog="python -m kmeans_viz.text")
    commands = parser.add_subparsers(dest="command", required=True)
    template = commands.add_parser("template", help="write LANGUAGE.po in the current directory, to translate or edit")
    template.add_argument("language", help="a code such as it or es_MX")
    commands.add_parser("update", help="merge the messages in the source into the built-in catalogs")
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "template":
            files, mode = {Path(f"{arguments.language}.po"): generate_template(arguments.language)}, "x"
        else:
            files, mode = generate_updated_catalogs(), "w"
        for path, text in files.items():
            with path.open(mode, encoding="utf-8", newline="\n") as file:
                file.write(text)
            print(f"Wrote {path.name}")
    except (InputError, OSError) as error:
        parser.error(str(error))


def extract_messages() -> Catalog:
    """Return every message in the source, with its file names and comments for translators."""
    template = Catalog(ENGLISH.code)
    for file, _, message, comments, _ in extract_from_dir(
        PACKAGE_DIRECTORY, keywords=KEYWORDS, comment_tags=["Translators:"], strip_comment_tags=True
    ):
        template.add(message, locations=[(file, 0)], auto_comments=comments)
    return template


def generate_updated_catalogs() -> dict[Path, str]:
    """Return the updated text of each built-in file. A new message gets a similar one's translation, marked fuzzy."""
    template = extract_messages()
    files = {TEMPLATE_PATH: format_po_file(template)}
    for path in (LOCALE_DIRECTORY / f"{code}.po" for code in LANGUAGES if code != ENGLISH.code):
        po = read_po_file(path)
        po.update(template)
        files[path] = format_po_file(po)
    return files


def generate_template(language: str) -> str:
    """Return the text of a .po file with every message, and with the built-in translations for `language`, if any."""
    po = Catalog()
    with suppress(ValueError):
        po = Catalog(language.replace("-", "_"))
    if po.locale is None:
        raise InputError(f"language must be a code such as it or es_MX, not {language!r}.")
    if (builtin := find_builtin_catalog(po)) is ENGLISH:
        for entry in read_po_file(TEMPLATE_PATH):
            if entry.id:
                po.add(entry.id, None, entry.locations, auto_comments=entry.auto_comments)
    else:
        locale, po = po.locale, read_po_file(LOCALE_DIRECTORY / f"{builtin.code}.po")
        po.locale = locale
    return format_po_file(po)


def format_po_file(po: Catalog) -> str:
    """Serialize `po` reproducibly, without dates or line numbers."""
    for entry in po:
        entry.flags &= {"fuzzy"}  # with Babel's format flags, editors would reject "{share}% in"
    body = io.BytesIO()
    write_po(body, po, width=0, omit_header=True, ignore_obsolete=True, include_lineno=False)
    header = HEADER.format(language=po.locale_identifier, plural_forms=po.plural_forms)
    return f"{header}{body.getvalue().decode().strip()}\n"


if __name__ == "__main__":
    main()
