"""The `Dataset` that every input is converted to: its construction from arrays, its limits, and its export to CSV.

pandas is imported only when a frame is requested.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from kmeans_viz.arrays import Floats
from kmeans_viz.data.columns import (
    ColumnSelector,
    find_columns,
    format_label,
    generate_column_names,
    normalize_name,
    remove_excluded_columns,
)
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.i18n.characters import replace_surrogates
from kmeans_viz.i18n.translator import Note, Translator, create_list_note, mark_translatable
from kmeans_viz.limits import MAX_COLUMNS, MAX_FILE_BYTES, MAX_MAGNITUDE, MAX_PIXELS, MAX_POINTS, MAX_VALUES, MIN_RANGE

type FrameFactory = Callable[[], pd.DataFrame]  # as a field's own annotation, this would make `dataclass` import pandas

MAX_LISTED_NAMES = 12

# A spreadsheet evaluates a cell with one of these prefixes, unless it is a plain signed number or a lone dash.
_FORMULA_PREFIX = re.compile(r"[\t\r]|\s*(?:[=@＝＠＋－]|[+-](?![\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?%?\Z))")

type RowDescriber = Callable[[int], Note]  # maps a row index to its location in the input, such as "line 5"

_MAX_LISTED_ROWS = 3


class CsvDialect(NamedTuple):
    """The field separator and decimal mark of a CSV file."""

    separator: str = ","
    decimal: str = "."


DEFAULT_CSV_DIALECT = CsvDialect()


@dataclass(frozen=True, eq=False)
class Dataset:
    """The complete rows and selected columns of an input, with their mapping back to that input.

    Attributes
    ----------
    points : ndarray of shape (n, d)
        A finite, read-only copy of the values.
    columns : tuple of str
        The d column names, generated if `has_column_names` is False.
    has_column_names : bool
        Whether the input names its columns.
    names : sequence of str or None
        The name of each point, if the input has names.
    rows : ndarray of shape (n,)
        The input row index of each point, ascending.
    input_row_count : int
        The number of input rows, including dropped ones.
    notes : tuple of Note
        How the input was interpreted, and which rows and columns were dropped.
    source : Path or None
        The resolved path of the input file.
    create_frame : callable
        Returns a new frame with every input row and column.
    ids : ndarray of shape (n,) or None
        The unique ID of each point, if a table has IDs and no names.
    encoding : str or None
        The `encoding` argument with which the file was read.
    csv_dialect : CsvDialect
        The dialect in which results are exported, which matches the input file.
    is_image_data, is_photograph, is_distance_matrix : bool
        Whether the class is an `ImageDataset`, a `Photograph` or a `DistanceMatrix`.
    """

    is_image_data: ClassVar[bool] = False
    is_photograph: ClassVar[bool] = False
    is_distance_matrix: ClassVar[bool] = False

    points: Floats
    columns: tuple[str, ...]
    has_column_names: bool
    names: Sequence[str] | None
    rows: NDArray[np.intp]
    input_row_count: int
    notes: tuple[Note, ...]
    source: Path | None
    create_frame: FrameFactory
    ids: NDArray[np.int64] | None = None
    encoding: str | None = None
    csv_dialect: CsvDialect = DEFAULT_CSV_DIALECT

    def __post_init__(self) -> None:
        """Replace lone surrogates, which cannot be encoded or drawn."""
        object.__setattr__(self, "columns", tuple(map(replace_surrogates, self.columns)))
        if self.names is not None and not all(map(str.isascii, self.names)):
            object.__setattr__(self, "names", tuple(map(replace_surrogates, self.names)))

    def __setstate__(self, state: dict[str, object]) -> None:
        """Restore the read-only flags, which copying and pickling reset."""
        self.__dict__.update(state)
        self.points.flags.writeable = self.rows.flags.writeable = False

    def format_notes(self, translator: Translator) -> tuple[str, ...]:
        """Return `notes` as sentences in the language of `translator`."""
        return tuple(note.format_text(translator) for note in self.notes)

    def flatten_array(self, array: NDArray[Any]) -> NDArray[Any]:
        """Convert an `array` of new data, laid out like this dataset's input, to one row per point."""
        return array


def find_point_index(dataset: Dataset, row: object, option: str) -> int:
    """Return the index in `dataset.points` of `row`: an input row index, or a name or ID as a string.

    Errors name the parameter `option`.
    """
    if not isinstance(row, str):
        row_index = validate_integer(f"A row in {option}", row, 0, dataset.input_row_count - 1)
        point_index = int(np.searchsorted(dataset.rows, row_index))
        if point_index == len(dataset.rows) or dataset.rows[point_index] != row_index:
            raise InputError(f"{option} names row {row_index}, which lacks a value and was left out.")
        return point_index
    ids = [] if dataset.ids is None else list(map(str, dataset.ids.tolist()))
    names: Sequence[str] = ids if dataset.names is None else dataset.names
    matches = [index for index, name in enumerate(names) if name == row]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{option} names the point {row!r}, but {len(matches)} points have that name.")
    name_list = ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + (", ..." if len(names) > MAX_LISTED_NAMES else "")
    hint = f"the points are {name_list}" if name_list else "the points have no names, so give row positions"
    raise InputError(f"{option} names the point {row!r}, but {hint}.")


# Construction from arrays, nested lists and dicts


def create_array_dataset(
    data: object, columns: ColumnSelector, headers: tuple[str, ...] = (), exclude_columns: ColumnSelector = None
) -> Dataset:
    """Create a dataset from an array, a nested list or a dict of name to point. `headers` names all its columns."""
    names = None
    if isinstance(data, Mapping):
        _validate_point_mapping(data)
        names, data = tuple(replace_surrogates(str(name)) for name in data), list(data.values())
    values = all_values = to_float_matrix(data)
    selected_headers = all_headers = headers or generate_column_names(values.shape[1])
    if exclude_columns is not None:
        columns = remove_excluded_columns(range(len(all_headers)), exclude_columns, all_headers)
    if columns is not None:
        indices = find_columns(columns, all_headers)
        values, selected_headers = all_values[:, indices], tuple(all_headers[i] for i in indices)
    points, rows, notes = select_complete_rows(values, selected_headers)
    return Dataset(
        points=points,
        columns=selected_headers,
        has_column_names=bool(headers),
        names=None if names is None else tuple(names[row] for row in rows),
        rows=rows,
        input_row_count=len(all_values),
        notes=notes,
        source=None,
        create_frame=partial(_create_array_frame, all_values, names, all_headers),
    )


def is_column_mapping(data: Mapping[Any, Any]) -> bool:
    """Return whether `data` has a few long lists, which are more likely to be columns than points."""
    first = next(iter(data.values()), ())
    return (isinstance(first, list | range) or getattr(first, "ndim", 0) == 1) and len(first) > max(len(data), 3)


def to_validated_matrix(data: object, flat_width: int) -> Floats:
    """Convert `data` as `to_float_matrix` does, and reject infinite or excessive values. NaN is allowed."""
    values = to_float_matrix(data, flat_width)
    validate_values(values, generate_column_names(values.shape[1]))
    return values


def to_float_matrix(data: Any, width: int | None = None) -> Floats:
    """Copy `data` to an (n, d) float64 array, with NaN for missing values.

    A flat sequence is one point if the expected `width` is greater than 1, and one column otherwise.
    """
    array = np.asarray(to_array(data))
    if array.ndim == 0 and not (width and array.dtype.kind in "iuf"):
        raise InputError(
            "data must be an array, a list of points, a dict of name to point, a frame or a path, "
            f"not {type(array.item()).__name__}."
        )
    if array.ndim > 2:
        raise InputError(f"The data has shape {array.shape}. It must be (n,) or (n, d): one row per point.")
    if array.ndim < 2:
        array = array.reshape(-1, array.size if width and width > 1 and array.size else 1)
    validate_shape(*array.shape)
    if array.dtype.kind in "cmM":
        raise InputError(f"The data must be real numbers, not {array.dtype}.")
    try:
        values = array.astype(np.float64, order="C")
    except TypeError, ValueError, OverflowError:
        raise _create_non_numeric_error(array) from None
    if isinstance(data, np.ma.MaskedArray):
        values[np.ma.getmaskarray(data).reshape(values.shape)] = np.nan
    return values


def to_array(data: Any) -> NDArray[Any]:
    """Convert `data` to an array, keeping its shape, dtype and mask. The result may share memory with `data`."""
    if hasattr(data, "toarray"):
        raise InputError("The data is a sparse matrix. Pass data.toarray().")
    if isinstance(data, Sequence):
        validate_shape(len(data), 1)
    try:
        return data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError:
        return np.asarray(_fill_missing_rows(data))


def _validate_point_mapping(data: Mapping[Any, Any]) -> None:
    if "data" in data and "DESCR" in data:
        raise InputError("This is a scikit-learn data set. Pass its .data.")
    if is_column_mapping(data):
        raise InputError(
            f"Each entry of a dict is one point, but these {len(data)} have {len(next(iter(data.values()))):,} values "
            "each. If they are columns, pass pandas.DataFrame(data); if they are points, write each as a tuple."
        )


def _fill_missing_rows(rows: Any) -> list[Any]:
    """Expand each None in the ragged sequence `rows` to a row of None. Reject any other kind of raggedness."""
    if getattr(rows[0], "ndim", 0) == 2:
        raise InputError("The data contains several arrays, like the (X, y) that scikit-learn returns. Pass X alone.")
    lengths = {i: len(row) if isinstance(row, Sized) else 1 for i, row in enumerate(rows) if row is not None}
    first_index, width = next(iter(lengths.items()))
    for index, length in lengths.items():
        if length != width:
            raise InputError(
                f"Every point needs the same number of values: row {first_index} has {width}, row {index} has {length}."
            )
    filled: list[Any] = [[None] * width if row is None else row for row in rows]
    if not all(isinstance(row, Iterable) and all(map(_is_scalar, row)) for row in filled):
        raise InputError("The data is unevenly nested. Each point must be a flat list of numbers.")
    return filled


def _is_scalar(cell: object) -> bool:
    return isinstance(cell, str) or not isinstance(cell, Sized)


def _create_non_numeric_error(array: NDArray[Any]) -> InputError:
    for row, cells in enumerate(array):
        for cell in cells.tolist():
            try:
                np.float64(cell).item()
            except TypeError, ValueError, OverflowError:
                return InputError(f"Row {row} contains {cell!r:.60}, which cannot be converted to a float.")
    return InputError("The data must be real numbers, with one row per point.")


def _create_array_frame(values: Floats, names: tuple[str, ...] | None, headers: tuple[str, ...]) -> pd.DataFrame:
    index = None if names is None else pd.Index(names, name="name")
    return pd.DataFrame(values, index=index, columns=list(headers), copy=True)


# Export of the input rows with their labels


def create_labeled_frame(dataset: Dataset, labels: ArrayLike, distances: ArrayLike | None) -> pd.DataFrame:
    """Return the input frame with `labels` and `distances`, one per input row, as `cluster` and `distance` columns.

    There is no `distance` column if `distances` is None. If the input already has either name, the new columns are
    `cluster_2` and `distance_2`, and so on.
    """
    frame = dataset.create_frame()
    existing_names = {normalize_name(str(name)) for name in [*frame.columns, *frame.index.names]}
    suffix, number = "", 1
    while existing_names & {f"cluster{suffix}", f"distance{suffix}"}:
        number += 1
        suffix = f"_{number}"
    frame[f"cluster{suffix}"] = np.asarray(labels)
    if distances is not None:
        frame[f"distance{suffix}"] = np.asarray(distances)
    return frame


def encode_csv(frame: pd.DataFrame, dialect: CsvDialect = DEFAULT_CSV_DIALECT) -> bytes:
    """Encode `frame` as CSV with formulas escaped. A byte order mark tells Excel that it is UTF-8."""
    if frame.index.names != [None] or not np.array_equal(frame.index, np.arange(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    escaped = frame.set_axis(range(frame.shape[1]), axis="columns")
    for index in range(escaped.shape[1]):
        if escaped[index].dtype.kind not in "iufbmM":
            escaped[index] = escaped[index].astype(object).map(escape_csv_formula, na_action="ignore")
    header = [escape_csv_formula(format_label(name)) for name in frame.columns]
    return escaped.to_csv(
        index=False, header=header, sep=dialect.separator, decimal=dialect.decimal, lineterminator="\r\n"
    ).encode("utf-8-sig", "replace")


def escape_csv_formula(cell: object) -> str:
    """Convert `cell` to text, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    text = str(cell)
    return f"'{text}" if _FORMULA_PREFIX.match(text) else text


# Size and value checks that apply to every input format


def describe_row(row: int) -> Note:
    """Return the location "row N"."""
    return Note(mark_translatable("row {number}"), number=str(row))


def validate_byte_count(byte_count: int, name: str) -> None:
    """Reject the file `name` if it is empty or exceeds `MAX_FILE_BYTES`."""
    if byte_count == 0:
        raise InputError(f"{name} is empty.")
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"{name} is {byte_count / 1e6:,.0f} MB; the limit is {MAX_FILE_BYTES / 1e6:,.0f} MB.")


def validate_shape(row_count: int, column_count: int) -> None:
    """Reject a table that is empty or exceeds the limit on rows, columns or values."""
    if row_count == 0 or column_count == 0:
        raise InputError("The data is empty.")
    if row_count > MAX_POINTS:
        raise InputError(f"The data has more than {MAX_POINTS:,} rows, which is the limit. Use a sample.")
    if column_count > MAX_COLUMNS:
        raise InputError(f"The data has {column_count:,} columns; the limit is {MAX_COLUMNS:,}.")
    if row_count * column_count > MAX_VALUES:
        raise InputError(f"The data has {row_count * column_count:,} values; the limit is {MAX_VALUES:,}.")


def validate_pixel_count(height: int, width: int, name: str) -> None:
    """Reject the image `name` if it is empty or exceeds `MAX_PIXELS`."""
    if height * width == 0:
        raise InputError(f"{name} is empty.")
    if height * width > MAX_PIXELS:
        raise create_pixel_limit_error(name)


def create_pixel_limit_error(name: str) -> InputError:
    """Return the error for an image `name` that exceeds `MAX_PIXELS`."""
    return InputError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit. Downscale it.")


def validate_values(values: Floats, columns: Sequence[str], describe_location: RowDescriber = describe_row) -> bool:
    """Reject (n, d) `values` with a magnitude above `MAX_MAGNITUDE`. Return whether they are free of NaN."""
    if values.min() >= -MAX_MAGNITUDE and values.max() <= MAX_MAGNITUDE:  # False if there is a NaN
        return True
    is_too_large = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
    if is_too_large.any():
        row, column = map(int, np.unravel_index(is_too_large.argmax(), values.shape))
        raise InputError(
            f"Column {columns[column]!r} contains {values[row, column]:g} in {describe_location(row)}. "
            f"Values must be finite, and at most {MAX_MAGNITUDE:g} in magnitude."
        )
    return False


def select_complete_rows(
    values: Floats, columns: Sequence[str], describe_location: RowDescriber = describe_row
) -> tuple[Floats, NDArray[np.intp], tuple[Note, ...]]:
    """Validate (n, d) `values` and drop the rows that contain NaN.

    Returns
    -------
    points : ndarray of shape (m, d)
        The complete rows, read-only.
    rows : ndarray of shape (m,)
        Their indices in `values`, read-only.
    notes : tuple of Note
        A note about the dropped rows, if there are any.
    """
    notes: tuple[Note, ...] = ()
    if validate_values(values, columns, describe_location):
        points, rows = np.ascontiguousarray(values), np.arange(len(values))
    else:
        is_missing = np.isnan(values)
        is_incomplete = is_missing.any(axis=1)
        column_list = create_list_note([columns[i] for i in np.flatnonzero(is_missing.any(axis=0)).tolist()])
        if is_incomplete.all():
            raise InputError(f"Every row lacks a value in one of these columns: {column_list}.")
        rows, dropped_rows = np.flatnonzero(~is_incomplete), np.flatnonzero(is_incomplete)
        points = np.ascontiguousarray(values[rows])
        ellipsis = ["..."] if len(dropped_rows) > _MAX_LISTED_ROWS else []
        locations = (*map(describe_location, dropped_rows[:_MAX_LISTED_ROWS].tolist()), *ellipsis)
        message = mark_translatable(
            "Left out {count} of {total} rows because a value is missing in {columns} ({places})."
        )
        notes = (Note(message, count=len(dropped_rows), total=len(values), columns=column_list, places=locations),)
    _validate_range(points)
    points.flags.writeable = rows.flags.writeable = False
    return points, rows, notes


def _validate_range(points: Floats) -> None:
    """Reject `points` whose range is so small that squared distances could underflow to zero."""
    if np.abs(points[-1] - points[0]).max() >= MIN_RANGE:  # the common case, which avoids a pass over the data
        return
    max_range = np.ptp(points, axis=0).max()
    if 0 < max_range < MIN_RANGE:
        raise InputError(
            f"The points differ by at most {max_range:g}, and distances below {MIN_RANGE:g} underflow. "
            "Multiply the data by a large number."
        )
