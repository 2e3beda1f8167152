"""A user's catalog adds a language or overrides a built-in one, and is validated when it is loaded."""

import random
import re
import warnings

import pytest
from support.data import create_translator

import kmeans_viz as kv
from kmeans_viz.i18n.catalogs import read_po_file
from kmeans_viz.text import main

MOVE = 'msgid "Move the centroids"\nmsgstr "Recalcular"\n'
CLUSTER = 'msgid "Cluster {name}"\n'
POINTS = 'msgid "{n} point"\nmsgid_plural "{n} points"\n'
POLISH = POINTS + 'msgstr[0] "{n} punkt"\nmsgstr[1] "{n} punkty"\nmsgstr[2] "{n} punktów"\n'


def format_header(language, plural_forms=""):
    forms = f'"Plural-Forms: {plural_forms}\\n"\n' if plural_forms else ""
    return f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n{forms}\n'


@pytest.fixture
def load_translator(tmp_path):
    def load(text, encoding="utf-8", newline="\n"):
        (tmp_path / "course.po").write_text(text, encoding, newline=newline)
        return create_translator(str(tmp_path / "course.po"))

    return load


def format_point_counts(translator, *counts):
    return [translator.format_plural("{n} point", "{n} points", n) for n in counts]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_partial_catalog_overrides_builtin_entries(load_translator, encoding, newline):
    translator = load_translator(format_header("es") + MOVE, encoding, newline)
    assert (translator.format_message("Move the centroids"), translator.format_message("Assign the points")) == (
        "Recalcular",
        "Asignar los puntos",
    )
    assert translator.format_number(7.6) == "7,6"
    assert create_translator("es").format_message("Move the centroids") == "Mover los centroides"


def test_new_language_defines_plurals_and_falls_back_to_english(load_translator):
    translator = load_translator(format_header("pl") + POLISH)
    assert format_point_counts(translator, 1, 3, 5, 22, 1234) == [
        "1 punkt",
        "3 punkty",
        "5 punktów",
        "22 punkty",
        "1\xa0234 punkty",
    ]
    assert [translator.format_plural("{n} cluster", "{n} clusters", n) for n in (1, 5)] == ["1 cluster", "5 clusters"]


@pytest.mark.parametrize("head", [format_header("en"), format_header("xx"), ""])
def test_english_can_be_reworded(load_translator, head):
    translator = load_translator(head + MOVE + 'msgid "{The_objective} is {value}."\nmsgstr "{Objective}: {value}"')
    assert (
        translator.format_message("{The_objective} is {value}.", value=translator.format_number(1534.2))
        == "Inertia: 1,534"
    )
    assert translator.format_message("Assign the points") == "Assign the points"


def test_region_determines_decimal_mark(load_translator):
    translator = load_translator(format_header("es-MX"))
    assert (
        translator.format_message("Assign the points"),
        translator.format_tuple([translator.format_number(7.6), "2"]),
    ) == (
        "Asignar los puntos",
        "(7.6, 2)",
    )


def test_builtin_plurals_follow_user_form_order(load_translator):
    translator = load_translator(format_header("fr", "nplurals=3; plural=n == 1000000 ? 0 : n > 1 ? 1 : 2;"))
    assert format_point_counts(translator, 0, 1, 2, 10**6) == [
        "0 point",
        "1 point",
        "2 points",
        "1\xa0000\xa0000 points",
    ]


def test_fuzzy_empty_and_obsolete_entries_are_skipped(load_translator):
    entries = (
        f'#, fuzzy\n{CLUSTER}msgstr "{{bad}}"\n{POINTS}msgstr[0] ""\nmsgstr[1] ""\n#~ msgid "Old"\n#~ msgstr "Viejo"'
    )
    translator = load_translator(format_header("es") + entries)
    assert translator.format_message("Cluster {name}", name=1) == "Clúster 1"
    assert format_point_counts(translator, 2) == ["2 puntos"]


def test_unknown_entry_is_ignored_with_warning(load_translator):
    with pytest.warns(UserWarning, match=r"course\.po.*'Move it'"):
        translator = load_translator(format_header("es") + 'msgid "Move it"\nmsgstr "{anything}"\n' + MOVE)
    assert translator.format_message("Move the centroids") == "Recalcular"


def test_file_is_read_again_after_edit(load_translator):
    assert [
        load_translator(MOVE.replace("Recalcular", text)).format_message("Move the centroids") for text in "AB"
    ] == [
        "A",
        "B",
    ]


def test_catalog_path_is_relative_to_style_file(tmp_path, eight_points):
    (tmp_path / "words.po").write_text(format_header("es") + MOVE, "utf-8")
    (tmp_path / "course.toml").write_text('language = "words.po"')
    with kv.style(tmp_path / "course.toml"):
        assert eight_points.steps[4].headline == "Recalcular"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[
            (f'{CLUSTER}msgstr "{text}"', f"'Cluster {{name}}' has the placeholder {text}")
            for text in ["{nombre}", "{name.__class__}", "{name[0]}", "{name:>999}", "{name!r}", "{}", "{0}", "{n}"]
        ],
        (CLUSTER + 'msgstr "{name"', "{name}' has an unmatched brace"),
        (CLUSTER + 'msgstr "a\0b"', "{name}' has a control character"),
        ('msgid "the {name}"\nmsgstr "{the_objective}"', "'the {name}' has the placeholder"),
        (POINTS + 'msgstr[0] "uno"', "'{n} point' needs a msgid_plural and 2 plural forms"),
        ('msgid "{n} point"\nmsgstr "uno"', "'{n} point' needs"),
        (POLISH, 'msgid "{n} point"'),
        (CLUSTER + 'msgid_plural "x"\nmsgstr[0] "a"\nmsgstr[1] "b"', "{name}' needs one msgstr"),
        (CLUSTER + 'msgstr "Grupo', "Line 2"),
        (CLUSTER + 'msgstr "el "mejor""', "Line 2"),
        ("language = 'es'", "Line 1"),
        (MOVE + 'msgstr "Another"', "Line 3"),
        (CLUSTER + MOVE, "msgstr"),
        (MOVE + MOVE, "Line 3 repeats"),
        (format_header("es") + "# " + "x" * 2_000_000, "too large"),
        (format_header("<b>"), "'<b>'"),
        *[
            (format_header("es", forms), "Plural-Forms")
            for forms in [
                "nplurals=2; plural=n;",
                "nplurals=2; plural=1/(n-5000);",
                "nplurals=2; plural=open(n);",
                "nplurals=2; plural=(n;",
                "nplurals=0; plural=0;",
                "nplurals=999999999999; plural=0;",
                "nplurals=INTEGER; plural=EXPRESSION;",
            ]
        ],
    ],
    ids=lambda text: text[-40:].encode("unicode_escape").decode(),
)
def test_error_names_file_and_cause(load_translator, text, cause):
    with pytest.raises(kv.InputError, match=r"course\.po") as raised:
        load_translator(text)
    assert cause in str(raised.value)


def test_file_that_cannot_be_read_is_named(load_translator, tmp_path):
    with pytest.raises(kv.InputError, match=r"course\.po.*UTF-8"):
        load_translator(CLUSTER + 'msgstr "Clúster"', "cp1252")
    for path in tmp_path / "missing.po", tmp_path:
        with pytest.raises(kv.InputError, match=re.escape(path.name)):
            kv.style(language=path)


def test_corrupt_file_is_rejected_or_usable(load_translator):
    rng, original = (
        random.Random(0),
        format_header("pl", "nplurals=3; plural=n==1 ? 0 : n%10<5 ? 1 : 2;") + POLISH + CLUSTER,
    )
    for _ in range(300):
        parts = re.findall(r"\w+|\W", original + 'msgstr "Klaster {name}"')
        for _ in range(rng.randint(1, 2)):
            parts[rng.randrange(len(parts))] = rng.choice(["", *parts])
        try:
            with warnings.catch_warnings(action="ignore"):
                translator = load_translator("".join(parts))
        except kv.InputError:
            continue
        assert all(
            [*format_point_counts(translator, 0, 1, 7, 5000), translator.format_message("Cluster {name}", name=1)]
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("language", "form_count", "expected"), [("pl", 3, "2 points"), ("es-MX", 2, "2 puntos")])
def test_template_command_writes_file_to_fill_in(tmp_path, monkeypatch, language, form_count, expected):
    monkeypatch.chdir(tmp_path)
    main(["template", language])
    path = tmp_path / f"{language}.po"
    assert len(read_po_file(path)["{n} point"].string) == form_count
    translator = create_translator(path)
    assert (format_point_counts(translator, 2), translator.catalog.code) == ([expected], language.replace("-", "_"))
    path.write_text("My work")
    for arguments in ["template", language], ["template", "../x"]:
        with pytest.raises(SystemExit):
            main(arguments)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["My work"]
