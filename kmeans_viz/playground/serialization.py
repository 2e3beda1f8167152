"""Converts a playground to JSON and back. `create_event_handler` is the entry point of the saved page's Python."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache

import numpy as np

from kmeans_viz.i18n.translator import MessageCatalog
from kmeans_viz.options import DisplayOptions, TextMeasurer
from kmeans_viz.playground import board
from kmeans_viz.playground.controller import PlaygroundController
from kmeans_viz.playground.page_controller import PageController
from kmeans_viz.playground.state import (
    BLANK_SOURCE,
    USER_SOURCE,
    DataSource,
    DataSourceCatalog,
    create_dataset,
    format_csv,
)
from kmeans_viz.web.encoding import Json


def serialize_playground(controller: PlaygroundController) -> dict[str, Json]:
    """Serialize the current state and options. Of the input, include only clustered values and visible names."""
    state, context, dataset = controller.state, controller.fit_full_context(), controller.state.dataset
    names = controller.get_visible_names()
    columns = dataset.columns if dataset.has_column_names or len(dataset.columns) != 2 else ()
    is_generated = state.source.name in controller.sources.generators and not state.stroke_id
    options = asdict(replace(controller.options, point=context.selected_point if context else None))
    return {
        "csv": format_csv(create_dataset(dataset.points, columns, names)),
        "columns": columns,
        "has_column_names": dataset.has_column_names,
        "names": None if names is None else list(names),
        "source": state.source if is_generated else DataSource(USER_SOURCE if len(dataset.points) else BLANK_SOURCE),
        "blob_count": controller.sources.k if is_generated else state.k,
        "arguments": board.encode_arguments(state),
        "options": {name: sorted(value) if isinstance(value, frozenset) else value for name, value in options.items()},
    }


def deserialize_playground(setup: dict[str, Json], measure_text: TextMeasurer | None = None) -> PageController:
    """Invert `serialize_playground`. `measure_text` replaces matplotlib's text measurement."""
    d, (_, *rows) = len(setup["columns"]) or 2, csv.reader(io.StringIO(setup["csv"]))
    table = create_dataset(np.array([row[-d:] for row in rows], float).reshape(-1, d), setup["columns"], setup["names"])
    dataset, source = replace(table, has_column_names=setup["has_column_names"]), DataSource(*setup["source"])
    state = board.decode_arguments(setup["arguments"], dataset, source)
    options = _convert_lists_to_tuples(setup["options"])
    options |= {name: frozenset(options[name]) for name in ("show", "hide", "explicit")}
    options |= {"language": MessageCatalog(**options["language"]), "measure_text": measure_text}
    sources = DataSourceCatalog(dataset if source.name == USER_SOURCE else None, setup["blob_count"])
    return PageController(state, sources, DisplayOptions(**options))


def create_event_handler(setup: str, measure_text: TextMeasurer) -> Callable[[str], str]:
    """Return a function from a list of events to the controller's report. `setup`, events and reports are JSON."""
    controller = deserialize_playground(json.loads(setup), lru_cache(8192)(lambda text, bold: measure_text(text, bold)))
    return lambda events: json.dumps(controller.handle_events(json.loads(events)), separators=(",", ":"))


def _convert_lists_to_tuples(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _convert_lists_to_tuples(item) for name, item in value.items()}
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value
