"""The `Table` that frames and tabular files are converted to, and the selection of its columns and rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_object_dtype, is_string_dtype
lazy import narwhals as nw

from kmeans_viz.arrays import Floats
from kmeans_viz.data.cells import (
    COUNTER_REASON,
    DATE_REASON,
    ID_REASON,
    POINT_PATTERN,
    TOTALS_EXCLUDED,
    TOTALS_SUSPECTED,
    ParsedColumn,
    can_contain_numbers,
    classify_last_row,
    count_rows_above_totals,
    find_non_feature_columns,
    is_distance_matrix,
    parse_column,
    parse_number,
)
from kmeans_viz.data.columns import (
    ColumnSelector,
    deduplicate_headers,
    find_columns,
    format_label,
    generate_column_names,
    normalize_name,
    remove_excluded_columns,
)
from kmeans_viz.data.dataset import (
    DEFAULT_CSV_DIALECT,
    CsvDialect,
    Dataset,
    RowDescriber,
    describe_row,
    select_complete_rows,
    validate_shape,
    validate_values,
)
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.characters import replace_surrogates
from kmeans_viz.i18n.translator import Note, create_list_note, mark_translatable

type ParsedColumns = dict[int, ParsedColumn]  # keyed by column index
type ExclusionReasons = dict[int, str]  # column index to the message that says why it is not clustered

COORDINATE_ADVICE = "Put each coordinate of a point in a column of its own, without brackets."

_MIN_UNIQUE_FRACTION = 0.9  # of a column of names, because two people may have the same name
# Translators: why columns were left out of the clustering, here and in the next six messages.
_UNSELECTED_REASON = mark_translatable("{columns} (not chosen)")
_NAME_REASON = mark_translatable("{columns} (names the points)")
_EMPTY_REASON = mark_translatable("{columns} (mostly empty)")
_TEXT_REASON = mark_translatable("{columns} (not numbers)")
_MIXED_REASON = mark_translatable("{columns} (words among the numbers)")
_REASON_BY_DTYPE = {
    "boolean": mark_translatable("{columns} (true or false; name them in columns to use them as 1 and 0)"),
    "categorical": mark_translatable("{columns} (categories)"),
    "datetime64": DATE_REASON,
    "date": DATE_REASON,
}


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a frame or file, before any rows or columns are selected.

    Attributes
    ----------
    cells : DataFrame
        The rows below the header.
    headers : tuple of str
        A unique name for each column, generated if `has_header` is False.
    has_header : bool
        Whether the input names its columns.
    create_frame : callable
        Given the indices of the selected columns, returns the input as a new frame.
    describe_row : callable
        Maps a row index to its location in the input.
    decimal : str or None
        The decimal mark, if the input determines it.
    allows_unlabeled_totals : bool
        Whether the last row may be totals without a label, as in a spreadsheet. If so, `cells` has no labeled totals.
    declared_exclusions : mapping of int to str
        The columns that the file's header marks as not being features, each with its reason.
    notes, source, encoding, csv_dialect
        As in `Dataset`.
    """

    cells: pd.DataFrame
    headers: tuple[str, ...]
    has_header: bool
    create_frame: Callable[[Sequence[int]], pd.DataFrame]
    describe_row: RowDescriber
    decimal: str | None = None
    allows_unlabeled_totals: bool = False
    declared_exclusions: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    source: Path | None = None
    encoding: str | None = None
    csv_dialect: CsvDialect = DEFAULT_CSV_DIALECT

    def with_notes(self, *notes: Note) -> Table:
        """Return a copy with `notes` prepended."""
        return replace(self, notes=(*notes, *self.notes))

    def to_dataset(self, columns: ColumnSelector, exclude_columns: ColumnSelector = None) -> Dataset:
        """Select `columns`, or by default the features except `exclude_columns`, and drop incomplete and total rows."""
        if columns is None and self.has_header and is_distance_matrix(self.cells, self.headers, self.decimal):
            raise InputError(
                "The data is a matrix of distances: it is symmetric, with a zero diagonal and the same names on its "
                "rows and columns. Pass metric='precomputed' to agglomerative, dbscan or kmedoids; the other "
                "algorithms need coordinates. To use the distances as coordinates anyway, list them in columns."
            )
        candidates, reasons = self._select_features() if columns is None else self._select_columns(columns)
        selected = {i: candidates[i] for i in remove_excluded_columns(candidates, exclude_columns, self.headers)}
        reasons |= {i: _UNSELECTED_REASON for i in candidates if i not in selected}
        headers, values = tuple(self.headers[i] for i in selected), self._stack_columns(selected)
        row_count, totals_notes = self._exclude_totals(values, reasons)
        points, rows, row_notes = select_complete_rows(values[:row_count], headers, self.describe_row)
        name_column, names = self._find_point_names(reasons, rows, row_count)
        if name_column is not None:
            reasons[name_column] = _NAME_REASON
        notes = [Note(mark_translatable("Columns used: {columns}."), columns=create_list_note(headers))]
        notes += [self._create_exclusion_note(reasons)] if reasons else []
        return Dataset(
            points=points,
            columns=headers,
            has_column_names=self.has_header,
            names=names,
            rows=rows,
            input_row_count=len(self.cells),
            notes=(*notes, *row_notes, *totals_notes, *self.notes),
            source=self.source,
            create_frame=partial(self.create_frame, tuple(selected)),
            ids=None if names else self._find_point_ids(reasons, rows),
            encoding=self.encoding,
            csv_dialect=self.csv_dialect,
        )

    def extract_matching_points(self, dataset: Dataset) -> Floats:
        """Return the values of the columns of `dataset`, matched by name if both have names, and otherwise by order."""
        has_all_names = set(map(normalize_name, dataset.columns)) <= set(map(normalize_name, self.headers))
        if self.has_header and (has_all_names or dataset.has_column_names):
            selected = self._parse_columns(find_columns(dataset.columns, self.headers, allows_index_strings=False))
        elif len(self.headers) == len(dataset.columns):
            selected = self._parse_columns(range(len(self.headers)))
        else:
            selected, _ = self._select_features()
            if has_all_names and len(selected) != len(dataset.columns):
                selected = self._parse_columns(find_columns(dataset.columns, self.headers))
        values = self._stack_columns(selected)
        validate_values(values, [self.headers[i] for i in selected], self.describe_row)
        return values

    def _parse_columns(self, indices: Iterable[int]) -> ParsedColumns:
        return {i: parse_column(self.cells.iloc[:, i], self.decimal) for i in indices}

    def _select_columns(self, columns: ColumnSelector) -> tuple[ParsedColumns, ExclusionReasons]:
        """Parse the requested `columns`. Among the others, detect the ID columns, which may identify the points."""
        selected = self._parse_columns(find_columns(columns, self.headers))
        samples = {i: column.iloc[:100] for i, (_, column) in enumerate(self.cells.items()) if i not in selected}
        unique = self._parse_columns(
            i for i, sample in samples.items() if can_contain_numbers(sample) and sample.is_unique
        )
        parsed = dict(sorted((unique | selected).items()))
        reasons = find_non_feature_columns(self.headers if self.has_header else None, parsed)
        return selected, {
            i: reasons[i] if reasons.get(i) in (ID_REASON, COUNTER_REASON) else _UNSELECTED_REASON for i in samples
        }

    def _select_features(self) -> tuple[ParsedColumns, ExclusionReasons]:
        """Parse the columns that are used by default, and give the reason for excluding each of the others."""
        columns = {i: column for i, (_, column) in enumerate(self.cells.items())}
        parsed = self._parse_columns(i for i in columns if can_contain_numbers(columns[i]))
        numeric = {i: column for i, column in parsed.items() if column.is_numeric}
        reasons = {i: _REASON_BY_DTYPE.get(infer_dtype(columns[i]), _TEXT_REASON) for i in columns if i not in parsed}
        reasons |= {
            i: _MIXED_REASON if parsed[i].invalid_mask.any() else _EMPTY_REASON for i in parsed if i not in numeric
        }
        reasons |= find_non_feature_columns(self.headers if self.has_header else None, numeric)
        reasons |= self.declared_exclusions
        counts = {i: column.number_count for i, column in numeric.items() if i not in reasons}
        if not counts:
            raise InputError(f"No column contains numeric features. {self._create_exclusion_note(reasons)}")
        min_count = max(counts.values()) / 2
        reasons |= {i: _EMPTY_REASON for i, count in counts.items() if count < min_count}
        return {i: column for i, column in numeric.items() if i not in reasons}, reasons

    def _exclude_totals(self, values: Floats, excluded_indices: Iterable[int]) -> tuple[int, list[Note]]:
        """Return the number of rows of `values` above any totals, and notes on excluded or suspected totals."""
        notes = []
        if self.allows_unlabeled_totals:
            message = classify_last_row(values, [self.cells.iloc[:, i] for i in excluded_indices])
            row_count = len(values) - 1 if message == TOTALS_EXCLUDED else len(values)
            if message == TOTALS_SUSPECTED:
                notes.append(Note(message, place=self.describe_row(row_count - 1)))
        else:
            has_row_names = self.cells.index.dtype.kind == "O" and self.cells.index.nlevels == 1
            cells = self.cells.reset_index(allow_duplicates=True) if has_row_names else self.cells
            row_count = count_rows_above_totals(cells, self.decimal)
        notes += [Note(TOTALS_EXCLUDED, place=self.describe_row(row)) for row in range(row_count, len(values))]
        return row_count, notes

    def _stack_columns(self, selected: ParsedColumns) -> Floats:
        for index, parsed in selected.items():
            self._validate_column(index, parsed)
        return np.column_stack([parsed.values for parsed in selected.values()])

    def _validate_column(self, index: int, parsed: ParsedColumn) -> None:
        """Reject column `index` if it contains points in brackets, invalid cells or ambiguous numbers."""
        column = self.cells.iloc[:, index]

        def describe_first_cell(mask: NDArray[np.bool_]) -> str:
            row = int(mask.argmax())
            return f"Column {self.headers[index]!r} contains {str(column.iloc[row])[:60]!r} in {self.describe_row(row)}"

        present = column.dropna() if column.dtype.kind in "OU" else ()
        if len(present) and all(POINT_PATTERN.fullmatch(str(cell).strip()) for cell in present):
            raise InputError(
                f"{describe_first_cell(column.notna().to_numpy())}, which looks like a point. "
                f"{COORDINATE_ADVICE} If it is a negative number, write it with a minus sign."
            )
        if parsed.invalid_mask.any():
            other_count = np.count_nonzero(parsed.invalid_mask) - 1
            advice = "Correct or empty the cell, or choose" if parsed.is_numeric else "Choose"
            raise InputError(
                f"{describe_first_cell(parsed.invalid_mask)}, which is not a number"
                f"{f', and {other_count:,} more like it' if other_count else ''}. {advice} other columns."
            )
        if parsed.ambiguous_mask.any():
            cell = str(column.iloc[int(parsed.ambiguous_mask.argmax())])
            low, high = sorted(parse_number(cell), key=abs)
            mark, other_mark = (",", ".") if "," in cell else (".", ",")
            digits = f"{low:.3f}".replace(".", mark)
            raise InputError(
                f"{describe_first_cell(parsed.ambiguous_mask)}, which could be {low:g} or {high:g}, and no other cell "
                f"determines the decimal mark. Write that one cell as {digits}0 for the first or {digits}{other_mark}0 "
                "for the second."
            )

    def _create_exclusion_note(self, reasons: ExclusionReasons) -> Note:
        headers_by_reason: dict[str, list[str]] = {}
        for index in sorted(reasons):
            headers_by_reason.setdefault(reasons[index], []).append(self.headers[index])
        parts = [Note(reason, columns=create_list_note(headers)) for reason, headers in headers_by_reason.items()]
        joined = reduce(lambda first, second: Note("{first}; {second}", first=first, second=second), parts)
        return Note(mark_translatable("Columns left out: {columns}."), columns=joined)

    def _find_point_names(
        self, excluded_indices: Iterable[int], rows: NDArray[np.intp], row_count: int
    ) -> tuple[int | None, tuple[str, ...] | None]:
        """Return the index of the name column and the names of `rows`. A non-numeric frame index takes precedence."""
        if self.cells.index.dtype.kind not in "iuf":
            return None, _to_names(pd.Series(self.cells.index.to_flat_index()).iloc[rows])

        def rank_column(index: int) -> tuple[bool, bool, int]:  # dates, which start with a digit, rank last
            return "name" not in self.headers[index].lower(), str(self.cells.iat[0, index])[:1].isdigit(), index

        for index in sorted(excluded_indices, key=rank_column):
            column = self.cells.iloc[:row_count, index]
            if _is_name_column(column.iloc[:1000]) and _is_name_column(column):  # the prefix rejects most quickly
                return index, _to_names(column.iloc[rows])
        return None, None

    def _find_point_ids(self, reasons: ExclusionReasons, rows: NDArray[np.intp]) -> NDArray[np.int64] | None:
        """Return unique integers for `rows`, from a named frame index or the first ID column that has them."""
        columns = [self.cells.iloc[:, i] for i in sorted(reasons) if reasons[i] in (ID_REASON, COUNTER_REASON)]
        if self.cells.index.name is not None:
            columns.insert(0, self.cells.index.to_series())
        for ids in (parse_column(column, self.decimal).values[rows] for column in columns):
            if (np.abs(ids) < 2**53).all() and (ids == np.round(ids)).all() and pd.Index(ids).is_unique:
                return ids.astype(np.int64)
        return None


def _is_name_column(column: pd.Series[Any]) -> bool:
    return (
        is_string_dtype(column.dropna())
        and column.nunique() >= _MIN_UNIQUE_FRACTION * len(column)
        and not parse_column(column.iloc[:20], None).is_numeric
    )


def _to_names(column: pd.Series[Any]) -> tuple[str, ...]:
    return tuple(format_label(name).strip() for name in column.astype(object).where(column.notna(), "").tolist())


# Conversion of in-memory frames


def create_frame_table(data: Any) -> Table:
    """Create a table from a copy of `data`: an array, or a frame or series of pandas, polars or Arrow."""
    frame = pd.DataFrame(data) if isinstance(data, pd.DataFrame | pd.Series | np.ndarray) else _to_pandas(data)
    validate_shape(*frame.shape)
    frame = frame.copy()  # later edits to the user's frame must not affect the run
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:  # an Arrow dictionary
            frame.isetitem(index, pd.Categorical(frame.iloc[:, index].tolist()))
        elif is_object_dtype(dtype):
            frame.isetitem(index, _replace_surrogates_in(frame.iloc[:, index]))
    frame.index, frame.columns = _replace_surrogates_in(frame.index), _replace_surrogates_in(frame.columns)
    labels = list(map(format_label, frame.columns))
    has_header = not frame.columns.equals(pd.RangeIndex(len(labels))) and labels != [""]
    headers = deduplicate_headers(labels) if has_header else generate_column_names(len(labels))
    return Table(frame, headers, has_header, partial(_copy_frame, frame), partial(_describe_frame_row, frame.index))


def _replace_surrogates_in(values: Any) -> Any:
    """Return the Series or Index `values` without lone surrogates, which pandas' Arrow-backed strings reject."""
    if not is_object_dtype(values) or not any(
        isinstance(value, str) and value != replace_surrogates(value) for value in values.tolist()
    ):
        return values
    return values.map(lambda value: replace_surrogates(value) if isinstance(value, str) else value)


def _copy_frame(frame: pd.DataFrame, _selected_indices: Sequence[int]) -> pd.DataFrame:
    return frame.copy()


def _describe_frame_row(index: pd.Index[Any], row: int) -> Note:
    label = format_label(index[row])
    if label == str(row):
        return describe_row(row)
    return Note(mark_translatable("row {number} (index {label})"), number=str(row), label=label)


def _to_pandas(data: Any) -> pd.DataFrame:
    """Convert `data` one column at a time, because polars' own conversion requires pyarrow."""
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.to_frame()
    elif isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, nw.DataFrame):
        raise InputError(f"data must be a frame or a series, not {type(data).__name__}.")
    validate_shape(*frame.shape)
    columns: dict[str, Any] = {}
    for column in frame.iter_columns():
        if column.dtype in (nw.Categorical, nw.Enum):
            columns[column.name] = pd.Categorical(column.to_list())
        elif column.dtype in (nw.Int128, nw.UInt128):  # numpy has no such dtype; pandas infers int64 or object
            columns[column.name] = pd.Series(column.to_list(), dtype=object).convert_dtypes()
        elif column.dtype.is_integer() and column.null_count():  # as floats, long IDs would lose digits
            columns[column.name] = pd.array(column.to_list())
        else:
            columns[column.name] = column.to_list() if column.dtype.is_nested() else column.to_numpy()
    return pd.DataFrame(columns)
