"""Parsing of text as a table: delimited rows, which pandas splits, and lists of points such as "A1 (2, 10)"."""

import io
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.data.cells import (
    MISSING_MARKERS,
    POINT_PATTERN,
    TOTALS_EXCLUDED,
    can_contain_numbers,
    count_rows_above_totals,
    is_number,
    parse_column,
)
from kmeans_viz.data.columns import deduplicate_headers, generate_column_names
from kmeans_viz.data.dataset import DEFAULT_CSV_DIALECT, CsvDialect, describe_row, validate_shape
from kmeans_viz.data.table import Table, create_frame_table
from kmeans_viz.data.table_layout import (
    ALIGNED,
    SPACES,
    WHITESPACE_SEPARATORS,
    TableLayout,
    convert_aligned_to_tabs,
    is_blank,
    split_lines,
)
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Note, mark_translatable

# Conversion to a number would lose leading zeros, a phone number's plus sign, digits beyond float64, or a unit.
_LOSSY_NUMBER = re.compile(r"^ *(?:0\d|\+\d{7}|\d{16,} *$)|[$€£¥₹%]", re.MULTILINE)
_EXTRA_VALUES = (
    "Line {} has more than the table's {} values. Remove the extra ones, or quote a value that contains {!r}."
)
_POINT_NAME = re.compile(r"(?:[^\W\d][\w '-]*|\d+)?")
_NAME_PREFIX = re.compile(r"^(?:\D*: +|and\b *)")  # as in "Points: A (1, 2) and B (3, 4)"
_MALFORMED_POINT = r"[(\[][-−\d. ]+[,; ] *[-−.\d]|\d[,;] *[-−\d. ]+(?:[)\]]|$)"


def parse_delimited_table(text: str, layout: TableLayout, is_sheet: bool = False) -> Table:
    """Parse the table that `layout` describes in `text`. If `is_sheet`, errors give row numbers, not line numbers."""
    validate_shape(max(1, text.count("\n") // 2), layout.width)  # an early estimate that allows for blank lines
    body = text.split("\n", layout.leading_line_count)[-1].rsplit("\n", layout.trailing_line_count)[0]
    if layout.separator == ALIGNED:
        body = "\n".join(map(convert_aligned_to_tabs, body.split("\n")))
    content = body.encode()
    is_ambiguous = layout.decimal is None and re.search(rb"\.\d{3}(?!\d)", content)  # pandas would assume a period
    cells = _read_cells(content, layout, range(layout.width) if is_ambiguous else list(layout.text_columns))

    start_lines = _compute_start_lines(cells, content)
    rows = _select_data_rows(cells, start_lines, content, layout)
    location_numbers = layout.leading_line_count + 1 + (rows if is_sheet else start_lines[rows])
    describe_location = partial(_describe_location, is_sheet, location_numbers)
    labels = [*(layout.header or ()), *[""] * layout.width]
    columns = [i for i in range(layout.width) if labels[i] or cells[i].notna().any()]
    cells = cells[columns].iloc[rows].reset_index(drop=True)
    validate_shape(*cells.shape)

    row_count = count_rows_above_totals(cells, layout.decimal)
    totals_notes = [Note(TOTALS_EXCLUDED, place=describe_location(row)) for row in range(row_count, len(cells))]
    headers = deduplicate_headers(labels[i] for i in columns) if layout.header else generate_column_names(len(columns))
    return Table(
        cells=cells.iloc[:row_count],
        headers=headers,
        has_header=bool(layout.header),
        create_frame=partial(
            _create_lossless_frame, cells.iloc[:row_count], headers, content, layout, rows[:row_count]
        ),
        describe_row=describe_location,
        decimal=layout.decimal,
        allows_unlabeled_totals=True,
        declared_exclusions={index: layout.exclusions[i] for index, i in enumerate(columns) if i in layout.exclusions},
        notes=(*layout.notes, *totals_notes),
        csv_dialect=DEFAULT_CSV_DIALECT if is_sheet else _infer_csv_dialect(layout),
    )


def _read_cells(
    content: bytes, layout: TableLayout, string_columns: Sequence[int], subset: list[int] | None = None
) -> pd.DataFrame:
    """Split `content` into rows, including blank ones, with an extra column that detects excess values.

    `string_columns` are not converted to numbers. If `subset` is given, only those columns are read, verbatim.
    """
    columns, separator = range(layout.max_row_length + 1), layout.separator.replace(ALIGNED, "\t")
    na_values: Any = {i: [""] if i in layout.text_columns or subset else list(MISSING_MARKERS) for i in columns}
    prefix = (separator.join(['""'] * len(columns)) + "\n").encode() * 2  # a header and a row, which fix the width
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # reported later, by line
            return pd.read_csv(
                io.BytesIO(prefix + content),
                sep=r"\s+" if separator == SPACES else separator,
                header=0,
                names=columns,
                usecols=subset,
                dtype=dict.fromkeys(string_columns, object),
                decimal=layout.decimal or ".",
                na_values=na_values,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            ).iloc[1:]
    except pd.errors.ParserError as error:
        if match := re.search(r"fields in line (\d+)", str(error)):
            message = _EXTRA_VALUES.format(int(match[1]) - 2 + layout.leading_line_count, layout.width, separator)
        elif match := re.search(r"string starting at row (\d+)", str(error)):
            message = f"Line {int(match[1]) - 1 + layout.leading_line_count} opens a quote that is never closed."
        raise InputError(message if match else f"The file cannot be split into columns: {error}") from None


def _compute_start_lines(cells: pd.DataFrame, content: bytes) -> NDArray[np.intp]:
    """Return the index of the line of `content` on which each row starts. A quoted cell may contain line breaks."""
    line_counts = np.ones(len(cells), dtype=np.intp)
    if content.count(b"\n") >= len(cells) > 0:
        for _, column in cells.select_dtypes(exclude="number").items():
            line_counts += [cell.count("\n") if isinstance(cell, str) else 0 for cell in column]
    return np.cumsum(line_counts) - line_counts


def _select_data_rows(
    cells: pd.DataFrame, start_lines: NDArray[np.intp], content: bytes, layout: TableLayout
) -> NDArray[np.intp]:
    """Return the indices of the non-blank rows. Reject a row whose values may be in the wrong columns."""
    line_numbers = layout.leading_line_count + 1 + start_lines
    is_too_long = cells.iloc[:, layout.width :].notna().any(axis=1).to_numpy()
    if is_too_long.any():
        raise InputError(_EXTRA_VALUES.format(line_numbers[is_too_long.argmax()], layout.width, layout.separator))
    is_data, is_space_separated = np.ones(len(cells), dtype=bool), layout.separator in WHITESPACE_SEPARATORS
    rows_to_check = np.flatnonzero(cells[layout.width - 1].isna() if is_space_separated else cells.isna().all(axis=1))
    lines = content.split(b"\n") if len(rows_to_check) else []
    for row in rows_to_check:
        line = lines[start_lines[row]].decode()
        is_data[row] = not is_blank(line)
        if is_space_separated and is_data[row]:
            value_count = sum(map(len, split_lines([line], layout.separator)[0]))
            if value_count < layout.width:
                raise InputError(
                    f"Line {line_numbers[row]} has {value_count} of the table's {layout.width} values, and spaces do "
                    "not show which are missing. Write NA for each missing value."
                )
    return np.flatnonzero(is_data)


def _infer_csv_dialect(layout: TableLayout) -> CsvDialect:
    """Return the dialect for exporting results. Semicolons and decimal commas imply each other by default."""
    if layout.separator in (",", ";"):
        return CsvDialect(layout.separator, layout.decimal or ",")
    return CsvDialect(";", ",") if layout.decimal == "," else DEFAULT_CSV_DIALECT


def _describe_location(is_sheet: bool, numbers: NDArray[np.intp], row: int) -> Note:
    return (
        describe_row(numbers[row]) if is_sheet else Note(mark_translatable("line {number}"), number=str(numbers[row]))
    )


def _create_lossless_frame(
    cells: pd.DataFrame,
    headers: Sequence[str],
    content: bytes,
    layout: TableLayout,
    rows: NDArray[np.intp],
    selected_indices: Sequence[int],
) -> pd.DataFrame:
    """Return the input with numbers converted, but with other values, such as the ID "0001", verbatim."""
    unselected = [int(i) for index, i in enumerate(cells.columns) if index not in selected_indices]
    to_reread = [i for i in unselected if i not in layout.text_columns]
    verbatim = _read_cells(content, layout, to_reread, subset=to_reread).iloc[rows] if to_reread else pd.DataFrame()
    columns: dict[str, Any] = {}
    for header, (i, column) in zip(headers, cells.items(), strict=True):
        strings = verbatim.get(i, column)
        columns[header] = strings.to_numpy(copy=True)
        if i not in unselected or (can_contain_numbers(column) and not _LOSSY_NUMBER.search(strings.str.cat(sep="\n"))):
            parsed = parse_column(column, layout.decimal)
            if not (parsed.invalid_mask | parsed.ambiguous_mask).any():
                columns[header] = _cast_if_integral(parsed.values)
    return pd.DataFrame(columns)


def _cast_if_integral(values: Floats) -> Any:
    """Cast `values` to an integer dtype, nullable if there is a NaN, provided that the cast is exact."""
    is_nan = np.isnan(values)
    if not (is_nan | ((values == np.round(values)) & (np.abs(values) <= 2**53))).all():
        return values
    return pd.Series(values).astype("Int64") if is_nan.any() else values.astype(np.int64)


# Lists of points in brackets


def parse_coordinate_list(text: str) -> Table | None:
    """Parse `text` as optionally named points in brackets, or return None if it has another format."""
    if not _is_coordinate_list(unicodedata.normalize("NFKC", text[:20_000]).split("\n")):  # for full-width brackets
        return None
    validate_shape(max(1, text.count("(") + text.count("[")), 1)
    names, points = [], list[list[float]]()
    for number, line in enumerate(unicodedata.normalize("NFKC", text).split("\n"), 1):
        named_points = _find_named_points(line)
        if not named_points and re.search(r"\d" if points else _MALFORMED_POINT, line):  # a title may have digits
            raise InputError(f"Line {number}, {line[:60]!r}, is not a point like A (2, 10), as the others are.")
        for name, point in named_points:
            values = point[1:-1].replace("−", "-").split(";" if ";" in point else ",")
            if points and len(values) != len(points[0]):
                raise InputError(f"Line {number} has {point[:60]}, but the first point has {len(points[0])} values.")
            names.append(name)
            points.append([float(value.replace(",", ".")) for value in values])
    index = pd.Index(names, name="name") if any(names) else None
    table = create_frame_table(pd.DataFrame(points, index, generate_column_names(len(points[0]))))
    return replace(table, has_header=False, notes=(Note(mark_translatable("Read brackets as coordinates.")),))


def _is_coordinate_list(lines: list[str]) -> bool:
    """Return whether `lines` list points. Beside ordinary numbers, "(2,10)" is a negative amount, as in accounting."""
    named_points = [pair for line in lines if POINT_PATTERN.search(line) for pair in _find_named_points(line)]
    if len(named_points) < 2:
        return False
    other_count = sum(
        not _find_named_points(line) and any(map(is_number, re.split(r'[,;|\t"]', line))) for line in lines
    )
    if len(named_points) <= other_count or (other_count and all(is_number(point) for _, point in named_points)):
        return False
    numbers = [int(name) for name, _ in named_points if name.isdecimal()]  # they are data unless they number the list
    return numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _find_named_points(line: str) -> list[tuple[str, str]]:
    """Return the (name, point) pairs in `line`, or an empty list if it contains anything else."""
    *names, rest = (_NAME_PREFIX.sub("", part.strip(" \t,;|:=.\"'[]{}")) for part in POINT_PATTERN.split(line))
    if rest or not all(map(_POINT_NAME.fullmatch, names)):
        return []
    return list(zip(names, POINT_PATTERN.findall(line), strict=True))
