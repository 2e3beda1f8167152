"""The board: a playground's state as versioned JSON, in a file or in a link's fragment.

This is a stored format, described in docs/playground.md. Every later release must read version 1.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kmeans_viz import limits
from kmeans_viz.algorithms.initialization import INIT_METHODS
from kmeans_viz.arrays import Floats
from kmeans_viz.data.dataset import Dataset, find_point_index, select_complete_rows
from kmeans_viz.errors import InputError, validate_boolean, validate_choice, validate_integer
from kmeans_viz.fitting import Init, Partition, Rows
from kmeans_viz.playground.settings import ALGORITHM_ENTRIES, validate_settings
from kmeans_viz.playground.state import BLANK_SOURCE, USER_SOURCE, DataSource, PlaygroundState, create_dataset
from kmeans_viz.web.encoding import Json

BOARD_FORMAT, BOARD_VERSION = "kmeans_viz board", 1
MAX_BOARD_BYTES = 10_000_000
MAX_FRAGMENT_LENGTH = 32_000  # longer links do not survive mail and chat programs
MAX_NAME_LENGTH = 1_000
FRAGMENT_PREFIX = "#board="


def format_board(state: PlaygroundState, names: Sequence[str] | None, step_index: int) -> str:
    """Return the board of `state` at `step_index`, with `names` for its points. Raise `InputError` if too large."""
    header = {"format": BOARD_FORMAT, "version": BOARD_VERSION}
    board = header | encode_arguments(state) | {"step": step_index} | encode_dataset(state.dataset, names)
    text = json.dumps(board, ensure_ascii=False, separators=(",", ":"))
    _validate_byte_count(len(text.encode()))
    return text


def parse_board(content: bytes) -> tuple[PlaygroundState, int]:
    """Return the state and the step index of a board. Raise `InputError` if it is damaged, oversized or newer."""
    _validate_byte_count(len(content))
    try:
        board = json.loads(content)
    except ValueError, RecursionError:
        raise InputError("The board is damaged: it is not complete, valid JSON.") from None
    if not isinstance(board, dict) or board.get("format") != BOARD_FORMAT:
        raise InputError(f'This is not a board: its "format" must be "{BOARD_FORMAT}".')
    if (version := validate_integer("The board's version", board.get("version"), 1)) > BOARD_VERSION:
        raise InputError(
            f"The board has version {version}, but this release reads versions up to {BOARD_VERSION}. "
            "It needs a newer release of kmeans_viz."
        )
    try:
        dataset = decode_dataset(board)
        state = decode_arguments(board, dataset, DataSource(USER_SOURCE if len(dataset.points) else BLANK_SOURCE))
        return state, validate_integer("step", board.get("step", 0), 0)
    except InputError as error:
        raise InputError(f"The board is invalid: {error!s:.300}") from None


def encode_fragment(board: str) -> str | None:
    """Return the URL fragment that holds `board`, or None if it would exceed `MAX_FRAGMENT_LENGTH`."""
    fragment = FRAGMENT_PREFIX + base64.urlsafe_b64encode(zlib.compress(board.encode())).decode().rstrip("=")
    return fragment if len(fragment) <= MAX_FRAGMENT_LENGTH else None


def decode_link(link: str) -> bytes:
    """Return the board in the fragment of `link`. Decompression stops just beyond `MAX_BOARD_BYTES`."""
    decompressor, payload = zlib.decompressobj(), link.partition(FRAGMENT_PREFIX)[2].strip()
    try:
        content = decompressor.decompress(base64.urlsafe_b64decode(payload + "=="), MAX_BOARD_BYTES + 1)
    except ValueError, zlib.error:
        content = b""
    _validate_byte_count(len(content))
    if not decompressor.eof:
        raise InputError("The link is damaged or incomplete. Copy the whole link again.")
    return content


def encode_dataset(dataset: Dataset, names: Sequence[str] | None) -> dict[str, Json]:
    return {
        "columns": dataset.columns,
        "has_column_names": dataset.has_column_names,
        "names": None if names is None else list(names),
        "points": dataset.points.tolist(),
    }


def decode_dataset(fields: dict[str, Json]) -> Dataset:
    """Validate and invert `encode_dataset`."""
    columns = _decode_names("columns", fields.get("columns"))
    validate_integer("The number of columns", len(columns), 1, limits.MAX_COLUMNS)
    points = _decode_matrix("points", fields.get("points"), len(columns))
    if len(points):
        select_complete_rows(points, columns)  # validates their range
    elif len(columns) > 2:
        raise InputError(f"points is empty, so no points can be drawn in its {len(columns):,} columns.")
    names = None if fields.get("names") is None else _decode_names("names", fields["names"])
    if names is not None and len(names) != len(points):
        raise InputError(f"names has {len(names):,} items, but points has {len(points):,}.")
    has_column_names = validate_boolean("has_column_names", fields.get("has_column_names", True))
    return replace(create_dataset(points, columns, names), has_column_names=has_column_names)


def encode_arguments(state: PlaygroundState) -> dict[str, Json]:
    """Encode everything but the points. Rows are renumbered as points, as the board holds no dropped rows."""
    start: Json = None
    match state.explicit_init:
        case np.ndarray() as centroids:
            start = {"centroids": centroids.tolist()}
        case Rows(rows=rows):
            start = {"rows": [find_point_index(state.dataset, row, "init") for row in rows]}
        case Partition(labels=labels):
            start = {"partition": np.asarray(labels, object)[state.dataset.rows].astype(int).tolist()}
    return {
        "algorithm": state.algorithm,
        "settings": state.algorithm_arguments,
        "k": state.k,
        "standardize": state.standardize,
        "init": state.method,
        "random_state": state.seed,
        "start": start,
    }


def decode_arguments(fields: dict[str, Json], dataset: Dataset, source: DataSource) -> PlaygroundState:
    """Validate and invert `encode_arguments`."""
    if not isinstance(settings := fields.get("settings", {}), dict):
        raise InputError("settings must be an object.")
    return PlaygroundState(
        dataset,
        source,
        algorithm=validate_choice("algorithm", fields.get("algorithm"), ALGORITHM_ENTRIES),
        settings=validate_settings(settings),
        k=validate_integer("k", fields.get("k"), 1, limits.MAX_K),
        standardize=validate_boolean("standardize", fields.get("standardize", False)),
        method=validate_choice("init", fields.get("init", "random"), INIT_METHODS),
        seed=validate_integer("random_state", fields.get("random_state", 0), 0, 2**32 - 1),
        explicit_init=_decode_start(fields.get("start"), fields["k"], dataset),
    )


def _decode_start(start: Json, k: int, dataset: Dataset) -> Init | None:
    n, d = dataset.points.shape
    match start:
        case None:
            return None
        case {"centroids": list(centroids)} if len(centroids) in (0, k):
            return _decode_matrix("centroids", centroids, d)
        case {"rows": list(rows)} if len(rows) == k:
            return Rows(*(validate_integer("An item of rows", row, 0, n - 1) for row in rows))
        case {"partition": list(labels)} if len(labels) == n:
            return Partition([validate_integer("An item of partition", label, 0, k) for label in labels])
    raise InputError(f"start must be null, or hold k={k} centroids, k rows or a partition of the {n:,} points.")


def _decode_matrix(name: str, rows: Any, width: int) -> Floats:
    def is_valid_row(row: Any) -> bool:
        is_list = isinstance(row, list) and len(row) == width
        return is_list and all(type(value) in (int, float) and abs(value) <= limits.MAX_MAGNITUDE for value in row)

    if not (isinstance(rows, list) and all(map(is_valid_row, rows))):
        raise InputError(
            f"{name} must be a list of rows of {width} finite numbers, at most {limits.MAX_MAGNITUDE:g} in magnitude."
        )
    return np.array(rows, float).reshape(-1, width)


def _decode_names(name: str, items: Any) -> tuple[str, ...]:
    if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
        raise InputError(f"{name} must be a list of strings.")
    return tuple(item[:MAX_NAME_LENGTH] for item in items)


def _validate_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BOARD_BYTES:
        raise InputError(f"The board is larger than {MAX_BOARD_BYTES / 1e6:.0f} MB, which is the limit.")
