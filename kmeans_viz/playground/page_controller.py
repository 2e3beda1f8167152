"""The saved page's controller, which adds boards and keeps the history in the browser's storage.

Its reports may have these keys for page.js:

- "store": the records to write, by key. None deletes a record. The "restore" event returns them after a reload.
- "fragment": the URL fragment to copy.
- "board": the text of a file to download.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError
from kmeans_viz.options import DisplayOptions
from kmeans_viz.playground import board, controls
from kmeans_viz.playground.controller import PlaygroundController
from kmeans_viz.playground.history import History, HistoryCursor, HistoryEntry
from kmeans_viz.playground.state import NEW_STROKE_ID, DataSource, DataSourceCatalog, PlaygroundState
from kmeans_viz.web.encoding import Json
from kmeans_viz.widgets.controller import Event

STORAGE_VERSION = 1  # records with another version are left alone


class PageController(PlaygroundController):
    def __init__(self, state: PlaygroundState, sources: DataSourceCatalog, options: DisplayOptions) -> None:
        super().__init__(state, sources, options, History())
        self._stored_states: dict[str, PlaygroundState] = {}  # by entry ID
        self._stored_position: Json = None
        self._store_time = 0.0
        self._outputs: dict[str, Json] = {}
        self._message = ""  # replaces the hint until the next action

    def handle_events(self, events: Sequence[Json]) -> dict[str, Json]:
        self._outputs = {}
        report = super().handle_events(events) | self._outputs
        records = {} if self._gesture else self._collect_changed_records()
        return report | {"store": records} if records else report

    def handle_event(self, event: Event) -> None:
        if event.type in ("down", "go", "set", "slide"):
            self._message = ""
        super().handle_event(event)

    def _set_control(self, name: str, value: Any) -> None:
        translator = self.options.translator
        try:
            match name:
                case "restore":
                    self._restore_records(value)
                case "open-board":
                    self._open_board(value.encode(errors="replace"))
                case "open-link":
                    self._open_board(board.decode_link(value))
                case "copy-link" if fragment := board.encode_fragment(self.format_board()):
                    self._outputs["fragment"] = fragment
                case "copy-link":
                    self._outputs["board"] = self.format_board()
                    self._message = translator.format_message(
                        "This board is too large for a link, so it was downloaded as a file. Send that file."
                    )
                case "save-board":
                    self._outputs["board"] = self.format_board()
                case "afresh":
                    self._commit_state(self.cursor.initial_entry.state, refit=True)
                case "forget":
                    self.cursor = HistoryCursor(History(), self.cursor.initial_entry.state)
                    self.cursor.current.step_index = self.index
                case _:
                    super()._set_control(name, value)
        except InputError as error:
            self._message = translator.join_sentences(translator.format_message("Nothing was changed."), str(error))

    def _build_control_groups(self) -> list[Json]:
        is_afresh, has_history = self.state is self.cursor.initial_entry.state, bool(self.cursor.history.entries)
        return [
            *super()._build_control_groups(),
            controls.build_board_group(self.options.translator, is_afresh, has_history),
        ]

    def _generate_note(self) -> str:
        return self._message or super()._generate_note()

    def _open_board(self, content: bytes) -> None:
        """Show a board as a new drawing, or as an existing one that has the same points."""
        state, step_index = board.parse_board(content)
        entries = self.cursor.history.entries.values()
        same = next(
            (entry for entry in entries if entry.stroke and _is_equal(entry.state.dataset, state.dataset)), None
        )
        state = replace(
            state, source=self.cursor.initial_entry.state.source, stroke_id=same.id if same else NEW_STROKE_ID
        )
        self._commit_state(state, refit=True, stroke_kind="open")
        self.handle_event(Event("go", value=step_index))

    # Storage

    @property
    def _position_key(self) -> str:
        return f"position {self.cursor.key}"

    def _collect_changed_records(self) -> dict[str, str | None]:
        """Return the records that differ from the stored ones."""
        cursor, entries = self.cursor, self.cursor.history.entries
        records: dict[str, Json] = dict.fromkeys(self._stored_states.keys() - entries.keys())
        for key, entry in entries.items():
            if self._stored_states.get(key) is not entry.state:
                self._store_time = max(time.time(), self._store_time + 1e-3)  # orders the entries of all tabs
                records[key] = _encode_entry(entry) | {"time": self._store_time}
        position = {"id": cursor.current.id, "step": self.index, "redo": [entry.id for entry in cursor.redo_entries]}
        if (current_position := position if entries else None) != self._stored_position:
            records[self._position_key] = self._stored_position = current_position
        self._stored_states = {key: entry.state for key, entry in entries.items()}
        return {key: record and json.dumps(record | {"version": STORAGE_VERSION}) for key, record in records.items()}

    def _restore_records(self, texts: dict[str, str]) -> None:
        """Load the history from the stored `texts`, and resume at its position. Skip damaged records."""
        records, entries = {}, self.cursor.history.entries
        for key, text in texts.items():
            with suppress(ValueError, LookupError, TypeError):
                if (record := json.loads(text))["version"] == STORAGE_VERSION:
                    records[key] = record | {"time": float(record.get("time", 0))}
        load_dataset = cache(self.sources.load_dataset)
        for key, record in sorted(records.items(), key=lambda item: item[1]["time"]):
            with suppress(ValueError, LookupError, TypeError):
                entries[key] = _decode_entry(key, record, self.cursor.history, load_dataset)
                self._stored_states[key], self._store_time = entries[key].state, record["time"]
        with suppress(LookupError, TypeError):
            position = records[self._position_key]
            entry = entries[position["id"]]
            entry.step_index, self._stored_position = position["step"], {}
            self.cursor.redo_entries = [entries[key] for key in position["redo"] if key in entries]
            self.cursor.move_to(entry)
            self._show_current_entry()


def _encode_entry(entry: HistoryEntry) -> dict[str, Json]:
    """Encode `entry`. Only a stroke holds points: other entries refer to a stroke or to a data source."""
    state = entry.state
    record = {"parent": entry.parent_id, "step": entry.step_index, "source": state.source, "stroke_id": state.stroke_id}
    if entry.stroke:
        record |= {"stroke": [entry.stroke.kind, entry.stroke.previous_id]} | board.encode_dataset(
            state.dataset, state.dataset.names
        )
    return record | board.encode_arguments(state)


def _decode_entry(
    key: str, record: Json, history: History, load_dataset: Callable[[DataSource], Dataset]
) -> HistoryEntry:
    source, stroke_id = DataSource(*record["source"]), record["stroke_id"]
    if stroke := history.create_stroke(*record["stroke"]) if "stroke" in record else None:
        dataset = board.decode_dataset(record)
    else:
        dataset = history.entries[stroke_id].state.dataset if stroke_id else load_dataset(source)
    state = replace(board.decode_arguments(record, dataset, source), stroke_id=stroke_id)
    return HistoryEntry(state, record["step"], record["parent"], stroke, key)


def _is_equal(dataset: Dataset, other: Dataset) -> bool:
    return (dataset.columns, dataset.names) == (other.columns, other.names) and np.array_equal(
        dataset.points, other.points
    )
