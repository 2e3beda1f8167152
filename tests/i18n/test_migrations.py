"""A catalog that was written for release 0.2.0 or 0.3.0 loads whole, although messages have been reworded since."""

import json
import warnings
from pathlib import Path

import pytest
from babel.messages import Catalog
from support.data import create_translator

from kmeans_viz.i18n.catalogs import (
    OBJECTIVE_PLACEHOLDERS,
    TEMPLATE_PATH,
    find_placeholders,
    get_message_key,
    load_migrations,
    read_po_file,
)
from kmeans_viz.text import format_po_file

# Each message of a released template, as [singular] or [singular, plural]. Add the new ones at each release.
RELEASED = json.loads(Path(__file__).with_name("released_messages.json").read_text("utf-8"))
CURRENT = {get_message_key(entry): entry for entry in read_po_file(TEMPLATE_PATH) if entry.id}
REWORDED, RETIRED = load_migrations()


@pytest.fixture
def load_translator(tmp_path):
    def load(translations):
        catalog = Catalog("en")
        for message, translation in translations.items():
            catalog.add(message, translation)
        (tmp_path / "course.po").write_text(format_po_file(catalog), "utf-8")
        with warnings.catch_warnings(action="error"):
            return create_translator(str(tmp_path / "course.po"))

    return load


def test_every_released_message_is_current_reworded_or_retired():
    assert [key for key, *_ in RELEASED if not (key in CURRENT or key in REWORDED or key in RETIRED)] == []


def test_migrations_lead_from_released_to_current_messages():
    assert {*REWORDED, *RETIRED} - {key for key, *_ in RELEASED} == set()
    assert set(REWORDED.values()) - set(CURRENT) == set()
    assert set(RETIRED) & {*CURRENT, *REWORDED} == set()


def test_rewording_keeps_plurals_and_placeholders():
    for key, *plural in (forms for forms in RELEASED if forms[0] in REWORDED):
        old, new = find_placeholders(key), find_placeholders(REWORDED[key])
        assert CURRENT[REWORDED[key]].pluralizable == bool(plural), key
        assert old <= new | (OBJECTIVE_PLACEHOLDERS if new & OBJECTIVE_PLACEHOLDERS else set()), key


def test_released_catalog_loads_whole_without_warnings(load_translator):
    marked = {key: tuple(f"[{form}]" for form in (key, *plural)) for key, *plural in RELEASED}
    translator = load_translator(
        {(key, *plural) if plural else key: marked[key] if plural else marked[key][0] for key, *plural in RELEASED}
    )
    for key in marked.keys() - set(RETIRED):
        if key in CURRENT:
            assert translator.catalog.messages[key] == marked[key]
        if key in REWORDED:  # several released messages can have one rewording
            sources = [old for old in marked if REWORDED[key] in (old, REWORDED.get(old))]
            assert translator.catalog.messages[REWORDED[key]] in [marked[source] for source in sources]


@pytest.mark.parametrize("order", [1, -1])
def test_entry_for_current_message_wins_over_migrated_one(load_translator, order):
    old, new = "Stop if none switched", "Stop if no point changes"
    assert load_translator({old: "old"}).format_message(new) == "old"
    assert load_translator(dict([(old, "old"), (new, "new")][::order])).format_message(new) == "new"
