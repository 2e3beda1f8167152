"""The history of the playgrounds in one kernel or page: a tree of states, to which entries are only added."""

import secrets
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kmeans_viz.playground.state import PlaygroundState

MAX_CHANGES, MAX_STROKES = 200, 100  # separate limits, so that other changes never evict a stroke


class Stroke(NamedTuple):
    """A change of the points. Consecutive strokes of one `kind` form one drawing."""

    kind: str  # "add", "erase" or "open"
    drawing_number: int
    previous_id: str  # of the stroke whose points it changed, or ""


@dataclass(eq=False)
class HistoryEntry:
    """A state, and the entry from which it was reached. `stroke` is set if this change created the state's points."""

    state: PlaygroundState
    step_index: int = 0
    parent_id: str = ""
    stroke: Stroke | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # random, as several tabs share one storage


class History:
    """The recent changes and strokes.

    Attributes
    ----------
    entries
        By ID, oldest first.
    current_ids
        For each `HistoryCursor.key`, the entry that was current last.
    """

    def __init__(self) -> None:
        self.entries: dict[str, HistoryEntry] = {}
        self.current_ids: dict[str, str] = {}

    def add_entry(self, state: PlaygroundState, parent: HistoryEntry, stroke_kind: str) -> HistoryEntry:
        """Add `state` as a child of `parent`. If its points are new, they are recorded as a stroke of `stroke_kind`."""
        self.entries.setdefault(parent.id, parent)
        entry = HistoryEntry(state, parent_id=parent.id)
        if state.stroke_id and state.stroke_id not in self.entries:
            entry.stroke = self.create_stroke(stroke_kind, parent.state.stroke_id)
            entry.state = replace(state, stroke_id=entry.id)
        self.entries[entry.id] = entry
        self._evict_entries()
        return entry

    def find_parent(self, entry: HistoryEntry) -> HistoryEntry | None:
        """Return the entry that undo restores: the parent or, if that was evicted, the previous stroke."""
        stroke_id = entry.stroke.previous_id if entry.stroke else entry.state.stroke_id
        return self.entries.get(entry.parent_id) or self.entries.get(stroke_id)

    def get_strokes(self) -> dict[str, Stroke]:
        """Return the strokes by ID, oldest first."""
        return {entry.id: entry.stroke for entry in self.entries.values() if entry.stroke}

    def list_drawing_ids(self) -> list[str]:
        """Return the ID of the last stroke of each drawing, oldest first."""
        strokes = self.get_strokes()
        continued = {(stroke.previous_id, stroke.drawing_number) for stroke in strokes.values()}
        return [key for key, stroke in strokes.items() if (key, stroke.drawing_number) not in continued]

    def create_stroke(self, kind: str, previous_id: str) -> Stroke:
        """Return a stroke that continues the drawing of `previous_id` if it can, or else starts a new one."""
        strokes = self.get_strokes()
        new_number = 1 + max((stroke.drawing_number for stroke in strokes.values()), default=0)
        if kind == "open":
            return Stroke(kind, new_number, "")
        is_continued = previous_id in self.list_drawing_ids() and strokes[previous_id].kind == kind
        return Stroke(kind, strokes[previous_id].drawing_number if is_continued else new_number, previous_id)

    def _evict_entries(self) -> None:
        recent = list(self.entries.values())[-MAX_CHANGES:]
        kept_ids = {key for entry in recent for key in (entry.id, entry.state.stroke_id)}
        kept_ids.update(list(self.get_strokes())[-MAX_STROKES:])
        self.entries = {key: entry for key, entry in self.entries.items() if key in kept_ids}


class HistoryCursor:
    """One playground's position in a `History`.

    Playgrounds that open with the same points share a `key`. Undo in a new one continues into the changes of the
    previous one, so that it survives rerunning a cell.
    """

    def __init__(self, history: History, state: PlaygroundState) -> None:
        self.history, self.key = history, f"{zlib.crc32(state.dataset.points.tobytes()):08x}"
        self.initial_entry = self.current = HistoryEntry(state, parent_id=history.current_ids.get(self.key, ""))
        self.redo_entries: list[HistoryEntry] = []

    @property
    def can_undo(self) -> bool:
        return self.history.find_parent(self.current) is not None

    def move_to(self, entry: HistoryEntry) -> None:
        self.current, self.history.current_ids[self.key] = entry, entry.id

    def push_state(self, state: PlaygroundState, stroke_kind: str = "add") -> None:
        self.redo_entries.clear()
        self.move_to(self.history.add_entry(state, self.current, stroke_kind))

    def undo(self) -> bool:
        """Move to the parent entry, and return whether there was one."""
        if parent := self.history.find_parent(self.current):
            self.redo_entries.append(self.current)
            self.move_to(parent)
        return parent is not None

    def redo(self) -> bool:
        """Move to the entry that was undone last, and return whether there was one."""
        if can_redo := bool(self.redo_entries):
            self.move_to(self.redo_entries.pop())
        return can_redo

    def restore_strokes(self, stroke_id: str) -> PlaygroundState:
        """Return the latest state with the points of `stroke_id`, after pushing its strokes that undo cannot reach."""
        entries, reachable_ids = self.history.entries, {entry.state.stroke_id for entry in self._iter_ancestors()}
        state = next(entry.state for entry in reversed(entries.values()) if entry.state.stroke_id == stroke_id)
        chain = [entries[stroke_id]]
        while (stroke := chain[-1].stroke) and stroke.previous_id in entries:
            chain.append(entries[stroke.previous_id])
        for entry in reversed(chain[1:]):
            if entry.id not in reachable_ids:
                self.push_state(entry.state)
        return state

    def _iter_ancestors(self) -> Iterator[HistoryEntry]:
        entry: HistoryEntry | None = self.current
        while entry:
            yield entry
            entry = self.history.find_parent(entry)
