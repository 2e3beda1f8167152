"""Array type aliases, and memory-efficient array operations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Bools = NDArray[np.bool_]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]

NO_ROWS: Ints = np.empty(0, np.intp)
NO_ROWS.setflags(write=False)
CHUNK_VALUES = 1 << 16  # temporaries of this size stay in the processor's cache
MIN_WIDE_COLUMNS = 16  # from this many columns, numpy is faster along a row than down a column


def make_read_only[Array: NDArray[Any]](array: Array) -> Array:
    array.setflags(write=False)
    return array


def split_rows(row_count: int, values_per_row: int) -> list[slice]:
    """Return slices that cover `row_count` rows in chunks of about `CHUNK_VALUES` values."""
    rows = max(CHUNK_VALUES // values_per_row, 64)
    if 0 < row_count <= rows:
        return [slice(0, rows)]
    return [slice(first, first + rows) for first in range(0, row_count, rows)]


def to_fast_layout(points: Floats) -> Floats:
    """Return `points` in the memory layout that is fastest to process: column-major, unless they are large and wide."""
    by_rows = points.shape[1] >= MIN_WIDE_COLUMNS and points.size > CHUNK_VALUES // 4
    return np.ascontiguousarray(points) if by_rows else np.asfortranarray(points)


def take_rows(points: Floats, rows: Ints) -> Floats:
    """Return `points[rows]` in the memory layout of `points`, several times faster than indexing."""
    return points.T.take(rows, axis=1).T if points.flags.f_contiguous else points.take(rows, axis=0)


def sum_by_label(points: Floats, labels: Ints, k: int) -> Floats:
    """Return each cluster's sum, shape (k, d). Rows are added in order, so the memory layout changes no digit."""
    if points.shape[1] < MIN_WIDE_COLUMNS or (points.flags.f_contiguous and len(points) > MIN_WIDE_COLUMNS**2):
        sums = np.empty((k, points.shape[1]), order="F")
        for column in range(points.shape[1]):
            sums[:, column] = np.bincount(labels, points[:, column], k)
        return sums
    sums = np.zeros((k, points.shape[1]))
    for label, total in enumerate(sums):
        members = (labels == label).nonzero()[0]
        for part in split_rows(len(members), len(total)):
            block = np.ascontiguousarray(points[members[part]], float)
            block[0] += total
            block.sum(axis=0, out=total)
    return np.asfortranarray(sums)
