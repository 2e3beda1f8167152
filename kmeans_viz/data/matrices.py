"""Reads a full or triangular matrix of distances, for `metric="precomputed"`."""

import math
import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
lazy import pandas as pd

from kmeans_viz.arrays import Floats, Ints, make_read_only
from kmeans_viz.data.columns import format_label, normalize_row_name
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.data.loading import read_file, read_input
from kmeans_viz.errors import InputError
from kmeans_viz.limits import MAX_MAGNITUDE, MAX_VALUES
lazy from kmeans_viz.data.cells import is_missing, is_number, parse_column
lazy from kmeans_viz.data.file_formats import read_cell_rows

MAX_MATRIX_POINTS = math.isqrt(MAX_VALUES)
SYMMETRY_TOLERANCE = 1e-6  # relative to the largest distance, which allows for float32


@dataclass(frozen=True, eq=False, kw_only=True)
class DistanceMatrix(Dataset):
    """Points that have `distances` (n, n) and no coordinates. The one column of `points` is each point's index."""

    is_distance_matrix: ClassVar[bool] = True

    distances: Floats


class _LabeledValues(NamedTuple):
    values: Floats  # 2-D, with NaN for a missing cell
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()


def load_distance_matrix(data: Any, encoding: str | None) -> DistanceMatrix:
    """Convert an array, nested list, dict of name to row, frame or file. Unnamed points are named P1, P2 and so on."""
    if isinstance(data, DistanceMatrix):
        return data
    labeled, source = _read_values(data, encoding)
    distances, names = _complete_matrix(labeled)
    names = tuple(names or (f"P{row + 1}" for row in range(len(distances))))
    if len(names) != len(distances):
        raise InputError(f"The distance matrix has {len(distances):,} points, but {len(names):,} names.")
    _validate_distances(distances, names)
    distances = np.minimum(distances, distances.T)
    np.fill_diagonal(distances, 0)
    rows = make_read_only(np.arange(len(distances)))
    return DistanceMatrix(
        points=make_read_only(rows[:, None].astype(float)),
        columns=("row",),
        has_column_names=False,
        names=names,
        rows=rows,
        input_row_count=len(rows),
        notes=(),
        source=source,
        create_frame=partial(_create_frame, distances, names),
        distances=make_read_only(distances),
    )


def _read_values(data: Any, encoding: str | None) -> tuple[_LabeledValues, Path | None]:
    if isinstance(data, str | os.PathLike):
        path, content = read_file(os.fsdecode(data))
        if rows := read_cell_rows(path, content, encoding):
            return _split_labels(rows), path.resolve()
    elif encoding is not None:
        raise InputError(f"encoding is for reading a file, but data has type {type(data).__name__}. Omit encoding.")
    if isinstance(data, Mapping):
        return _LabeledValues(_parse_rows(list(data.values())), list(map(str, data))), None
    if isinstance(data, list | tuple) and all(isinstance(row, Sized) for row in data):
        return _LabeledValues(_parse_rows(data)), None
    table: Any
    table, source = read_input(data, encoding)
    if isinstance(table, np.ndarray):
        return _LabeledValues(
            _parse_array(np.ma.filled(table.astype(object), None) if np.ma.is_masked(table) else table)
        ), source
    cells, headers = table.cells, table.headers if table.has_header else ()
    row_names = [] if cells.index.equals(pd.RangeIndex(len(cells))) else list(map(format_label, cells.index))
    first_column = list(map(format_label, cells.iloc[:, 0]))
    if not row_names and (cells.shape[1] == len(cells) + 1 or any(map(_is_word, first_column))):
        cells, row_names, headers = cells.iloc[:, 1:], first_column, headers[1:]
    return _LabeledValues(_parse_array(cells.to_numpy()), row_names, headers), source


def _split_labels(rows: list[list[str]]) -> _LabeledValues:
    """Separate the header and the column of names from the `rows` of a file. Either may be absent."""
    top, left = rows[0], [row[0] for row in rows[1:]]
    labels = top[1:] if not top[0] or _is_word(top[0]) else top  # without the corner cell
    # Numbers are names if the first row and the first column agree on them, allowing for an omitted diagonal.
    has_numbers_twice = len(labels) == len(left) > 1 and (labels == left or (_is_counter(labels) and _is_counter(left)))
    has_surplus_row = len(left) == len(top) == len(rows[-1]) and _is_counter(top)
    has_header = has_numbers_twice or has_surplus_row or any(map(_is_word, top[1:]))
    has_row_names = has_numbers_twice or any(map(_is_word, left))
    body = rows[has_header:]
    row_names = [row[0] for row in body] if has_row_names else []
    column_names = [name for name in top if name][-len(body) :] if has_header else []
    return _LabeledValues(_parse_rows([row[has_row_names:] for row in body]), row_names, column_names)


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_number(cell))


def _is_counter(cells: list[str]) -> bool:
    return any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1, 2))


def _parse_rows(rows: Sequence[Any]) -> Floats:
    """Convert `rows` of any lengths to a 2-D array, padded with NaN."""
    if len(rows) > MAX_MATRIX_POINTS or not all(np.ndim(row) == 1 for row in rows):
        raise InputError(f"A distance matrix must have at most {MAX_MATRIX_POINTS:,} rows, each a list of numbers.")
    return _parse_array(np.array(list(zip_longest(*rows)), object).reshape(-1, len(rows) or 1).T)


def _parse_array(cells: Any) -> Floats:
    """Convert `cells` to floats. A 1-D array is an upper triangle, row by row, as from `pdist` in SciPy."""
    n = (1 + math.isqrt(1 + 8 * cells.size)) // 2
    if cells.ndim != 2 and cells.shape != (n * (n - 1) // 2,):
        raise InputError(f"metric='precomputed' requires a square or triangular matrix, not shape {cells.shape}.")
    if not 0 < cells.size <= MAX_VALUES or (cells.ndim == 1 and n > MAX_MATRIX_POINTS):
        raise InputError(f"A distance matrix must have 1 to {MAX_MATRIX_POINTS:,} rows, not shape {cells.shape}.")
    if cells.dtype.kind not in "iuf":
        parsed = parse_column(pd.Series(cells.ravel(), dtype=object), ".")
        if parsed.invalid_mask.any():
            raise InputError(
                f"The distance matrix contains {cells.ravel()[parsed.invalid_mask][0]!r:.60}, not a number."
            )
        cells = parsed.values.reshape(cells.shape)
    if cells.ndim == 2:
        return np.array(cells, float)
    matrix = np.full((n, n), np.nan)
    matrix[np.triu_indices(n, 1)] = cells
    return matrix


def _complete_matrix(labeled: _LabeledValues) -> tuple[Floats, Sequence[str]]:
    """Return the square matrix and the names, for a full matrix or for a triangle with or without its diagonal."""
    values, row_names, column_names = labeled
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    is_lower, is_upper = ((np.diff(counts) == step).all() and counts.min() <= 1 for step in (1, -1))
    if is_lower or is_upper:
        values = _align_triangle(values[~np.isnan(values)], counts, bool(is_lower))
        if row_names and len(row_names) < len(values):  # only the header names the point that has no row
            row_names = [*column_names[:1], *row_names] if is_lower else [*row_names, *column_names[-1:]]
    else:
        values = _align_square(labeled)
    np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    return np.where(np.isnan(values), values.T, values), row_names or column_names


def _align_triangle(entries: Floats, counts: Ints, is_lower: bool) -> Floats:
    """Return a square array with `counts[i]` of `entries` in row i. Short rows need not have been aligned."""
    row_ends = counts.cumsum() - (1 if is_lower else counts)
    offset = int(not counts.min() or entries[row_ends].any())  # 1 if the diagonal is omitted
    n = counts.max() + offset
    values = np.full((n, n), np.nan)
    values[np.tril_indices(n, -offset) if is_lower else np.triu_indices(n, offset)] = entries
    return values


def _align_square(labeled: _LabeledValues) -> Floats:
    """Return the values with the columns in the order of the rows, and with NaN for a triangle of zeros."""
    values, n = labeled.values, len(labeled.values)
    if values.shape[1] < n or not np.isnan(values[:, n:]).all():
        raise InputError(
            "metric='precomputed' requires a square or triangular matrix of distances, but the data has "
            f"{n:,} rows and {values.shape[1]:,} columns."
        )
    row_keys, column_keys = (list(map(normalize_row_name, names)) for names in labeled[1:])
    is_permuted = row_keys != column_keys and sorted(row_keys) == sorted(column_keys)
    values = values[:, list(map(column_keys.index, row_keys)) if is_permuted else slice(n)]
    for triangle in (np.tri(n, k=-1, dtype=bool), ~np.tri(n, dtype=bool)):
        if not values[triangle].any():  # as from `np.triu` or `np.tril`
            return np.where(triangle, np.nan, values)
    return values


def _validate_distances(distances: Floats, names: Sequence[str]) -> None:
    """Raise `InputError` for the first entry that is missing, out of range, asymmetric or a nonzero diagonal."""

    def reject_first(is_invalid: Any, requirement: str) -> None:
        if is_invalid.any():
            row, column = divmod(int(is_invalid.argmax()), len(names))
            value = "missing" if np.isnan(distances[row, column]) else f"{distances[row, column]:g}"
            raise InputError(f"The distance from {names[row]!r} to {names[column]!r} is {value}, but {requirement}.")

    is_in_range = (distances >= 0) & (distances <= MAX_MAGNITUDE)
    reject_first(~is_in_range, f"every distance must be a number from 0 to {MAX_MAGNITUDE:g}")
    tolerance = SYMMETRY_TOLERANCE * distances.max()
    reject_first(np.diag(distances.diagonal() > tolerance), "the diagonal must be 0. Convert similarities to distances")
    reject_first(distances - distances.T > tolerance, "the reverse distance is smaller. The matrix must be symmetric")


def _create_frame(distances: Floats, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(distances, pd.Index(names, name="name"), list(names), copy=True)
