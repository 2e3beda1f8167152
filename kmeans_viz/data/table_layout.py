"""Detection of a text table's layout: its separator, header, first and last data lines, and decimal mark.

`detect_layout` splits the first lines at each candidate separator, giving a `RowSample`, and keeps the best fit.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kmeans_viz.data.cells import (
    ID_REASON,
    infer_decimal_mark,
    is_ambiguous,
    is_missing,
    is_name_header,
    is_number,
    parse_numbers,
)
from kmeans_viz.data.dataset import validate_shape
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Note, mark_translatable

type Row = list[str]

SPACES = " "
ALIGNED = "  "  # two spaces or more, so that cells may contain single spaces
WHITESPACE_SEPARATORS = (SPACES, ALIGNED)
SEPARATORS = ("\t", ";", "|", ",", *WHITESPACE_SEPARATORS)  # the order breaks ties

_SKIPPED_ABOVE = mark_translatable("Lines skipped above the data: {count}, starting with {text}.")
_SKIPPED_BELOW = mark_translatable("Lines skipped below the data: {count}, starting with {text}.")
_READ_AS_POINT = mark_translatable("Read line {number}, {text}, as a point. If it is a header, write it in words.")
_READ_AS_HEADER = mark_translatable("Read line {number}, {text}, as a header. If it is a point, put a header above it.")
# Translators: why columns were left out of the clustering.
_DECLARED_REASON = mark_translatable("{columns} (not marked as a numeric feature in the file)")

_MAX_SAMPLE_LINES, _MAX_SAMPLE_CHARACTERS = 400, 400_000
_MAX_PREAMBLE_LINES = _MAX_FOOTER_LINES = 30
_MIN_SIGNIFICANT_VALUES = 20  # fewer values may all have several digits by coincidence

_UNSPLIT_CELL = re.compile(r"\d[,;|\s]+[-+]?\d|\d[,;]$")  # evidence of a wrong separator
_UNIT_OR_RULE = re.compile(
    r"[-=_:+| ]+|[(\[].*[)\]]|[%$€£°].?|[kcmµn]?[mgls]|(km|m|mg|g)/\w+|in|ft|lbs?|h|min|sec|yrs?|years|months|days"
    r"|units?|usd|eur|gbp|k\$|pts|ppm",
    re.IGNORECASE,
)
# Split at its space, "Exercise 3" has the same structure as the data row "Ann 3".
_NUMBERED_TITLE = re.compile(
    r"(exerc[ií][cs](e|io)|ejercicio|aufgabe|übung|problem|question|task|example|homework) \d[\d.]*:?",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(19|20)\d\d")
_ORANGE_TYPE = re.compile(r"|[cdst]|continuous|numeric|discrete|categorical|string|text|time|.+ .+")  # or a value list
_ORANGE_ROLE = re.compile(r"-?[cmiw]|class|meta|ignore|weight")
_ORANGE_PREFIX = re.compile(r"([cmi][CDST]?|[CDST][cmi]?)#(\S.*)")
_ORANGE_NUMERIC_TYPES = ("c", "continuous", "numeric")
_LRN_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(?:%[ \t]*\d+[ \t]*\n){2}%((?:[ \t]*\d\b)+)[ \t]*\n%(.*)\n")


@dataclass(frozen=True)
class TableLayout:
    """The position and format of the table in a text."""

    separator: str
    header: Row | None
    width: int  # the number of columns
    max_row_length: int  # in the sample, including empty cells
    text_columns: frozenset[int]
    decimal: str | None
    number_count: int  # in the sample
    leading_line_count: int  # before the first data row
    trailing_line_count: int  # after the last data row
    notes: tuple[Note, ...]
    exclusions: dict[int, str]  # column index to the reason why it is not clustered by default


class HeaderLocation(NamedTuple):
    """The index of the first data row, and the names and row index of the header, if there is one."""

    first_data_row: int
    header: Row | None = None
    header_row: int | None = None


class DeclaredHeader(NamedTuple):
    """A header that declares each column's type or role, as in Orange and .lrn files."""

    names: Row
    line_count: int
    exclusions: dict[int, str]  # as in TableLayout


def detect_layout(text: str, separators: Sequence[str] = SEPARATORS) -> TableLayout | None:
    """Return the layout of the table in `text`, which uses one of `separators`, or None if no row has numbers."""
    lines = text[:_MAX_SAMPLE_CHARACTERS].split("\n")
    if len(lines) > 1 and len(text) > _MAX_SAMPLE_CHARACTERS:
        lines.pop()  # truncated
    lines = lines[:_MAX_SAMPLE_LINES]
    declared, separators = _find_declared_header(lines, separators)
    if declared:
        lines[: declared.line_count] = [""] * declared.line_count
    sample = _choose_sample({separator: RowSample(lines, separator, declared) for separator in separators})
    if sample is None:
        return None
    first_data_row, header, header_row = sample.header_location
    width = max(sample.width, len(header or ()))
    validate_shape(1, width)
    if header and 1 < len(header) == width - 1 and width - 1 in sample.number_columns:
        raise InputError(
            f"The header has {width - 1} names, but the rows have {width} values, so it is unclear which column has "
            "no name. Add the missing name to the header, or delete that line if it is a title."
        )
    body, footer = sample.rows[first_data_row:], _find_footer(text, sample)
    decimal = _detect_decimal_mark(
        [row[i] for row in body for i in sample.number_columns if i < len(row)], sample.separator
    )

    preamble = [sample.get_line(row) for row in range(first_data_row) if row != header_row]
    notes = _describe_skipped_lines(_SKIPPED_ABOVE, preamble) + _describe_skipped_lines(_SKIPPED_BELOW, footer)
    if decimal == ",":
        notes += (Note(mark_translatable("Read commas as decimal marks.")),)
    first_row = first_data_row if header_row is None else header_row
    if _is_consecutive(sample.get_number_cells(first_row)):  # these may be column numbers or values
        line_number, line = str(sample.start_lines[first_row] + 1), sample.get_line(first_row)
        notes += (Note(_READ_AS_HEADER if header else _READ_AS_POINT, number=line_number, text=repr(line[:40])),)
    exclusions = declared.exclusions if declared else {}
    if not declared and header and len(header) > len(sample.rows[first_row]) and 0 in sample.number_columns:
        exclusions = {0: ID_REASON}  # numeric row names
    last_row = sample.rows[sample.regular_rows[-1]]
    return TableLayout(
        separator=sample.separator,
        header=header,
        width=width,
        max_row_length=max([width, *map(len, body)]),
        text_columns=frozenset(i for i in sample.text_columns if last_row[i].lower() not in ("true", "false")),
        decimal=decimal,
        number_count=sum(len(sample.number_indices[row]) for row in sample.regular_rows),
        leading_line_count=sample.start_lines[first_data_row],
        trailing_line_count=len(footer),
        notes=notes,
        exclusions=exclusions,
    )


def normalize_newlines(text: str) -> str:
    """Convert CRLF and CR in `text` to LF, and remove null characters."""
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).replace("\0", "")


def split_lines(lines: Iterable[str], separator: str) -> tuple[list[Row], list[int]]:
    """Return rows of stripped cells, and the index of each row's first line. A quoted cell may span lines."""
    if separator == ALIGNED:
        lines, separator = map(convert_aligned_to_tabs, lines), "\t"
    elif separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        records = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:  # a wrong separator can exceed the field size limit
        records = []
    return [row for row, _ in records], [0, *(end_line for _, end_line in records)]


def convert_aligned_to_tabs(line: str) -> str:
    """Replace each run of two or more blanks in `line` by a tab."""
    return re.sub(r"[ \t]{2,}", "\t", line.strip())


def is_blank(line: str) -> bool:
    """Return whether `line` has only whitespace, separators and quotes."""
    return not line.strip(' \t,;|"\xa0\x1a')


class RowSample:
    """The first `lines` of a text split at one `separator`, with the table structure that this implies.

    Attributes
    ----------
    rows : list of Row
        The cells. Methods take an `index` into this list.
    start_lines : list of int
        The index in `lines` at which each row starts.
    is_space_separated : bool
        If True, empty cells cannot be represented, and prose is split into many cells.
    number_indices : list of set of int
        For each row, the columns that contain a number.
    width : int
        The most common length of the rows that contain a number. A tie goes to the later row.
    regular_rows : list of int
        The indices of the rows that have that length and contain a number.
    text_columns, number_columns : set of int
        The columns in which fewer than half, or at least half, of the regular rows' values are numbers.
    """

    def __init__(self, lines: list[str], separator: str, declared_header: DeclaredHeader | None) -> None:
        self.lines, self.separator, self._declared_header = lines, separator, declared_header
        self.is_space_separated = separator in WHITESPACE_SEPARATORS
        rows, self.start_lines = split_lines(lines, separator)
        self.rows = rows = [[] if self._is_numbered_title(row) else row for row in rows]
        self.number_indices = [{i for i, cell in enumerate(row) if is_number(cell)} for row in rows]
        numeric_rows = [index for index, columns in enumerate(self.number_indices) if columns]
        widths = Counter(len(rows[index]) for index in reversed(numeric_rows))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.regular_rows = [index for index in numeric_rows if len(rows[index]) == self.width]
        is_number_by_column = {
            i: [i in self.number_indices[index] for index in self.regular_rows if not is_missing(rows[index][i])]
            for i in range(self.width)
        }
        self.text_columns = {i for i, flags in is_number_by_column.items() if 2 * sum(flags) < len(flags)}
        self.number_columns = {i for i, flags in is_number_by_column.items() if flags} - self.text_columns

    @cached_property
    def header_location(self) -> HeaderLocation:
        """The nearest row of names above the first row with the most numbers, if no prose lies between them."""
        if self._declared_header:
            return HeaderLocation(self._declared_header.line_count, self._declared_header.names, 0)
        preamble_end = self._find_preamble_end()
        candidates = [index for index in self.regular_rows if index >= preamble_end]
        first = max(candidates, key=lambda index: len(self.number_indices[index] & self.number_columns))
        for index in reversed(range(first)):
            if self._parse_header(index):
                return self._resolve_header_rows(index)
            is_regular, has_text = index in self.regular_rows, bool(self._find_invalid_columns(index))
            if has_text and not is_regular and not self._is_unit_row(index):
                break
            has_values = self.number_indices[index] & self.number_columns
            if has_values and (any(self.rows[index + 1]) or (is_regular and not has_text)):
                first = index  # a data row with missing or mistyped values
        if not self._is_numeric_header(first):
            return HeaderLocation(first)
        has_row_names = len(self.rows[first]) == self.width - 1 and self._has_row_names(first)
        return HeaderLocation(first + 1, ["", *self.rows[first]] if has_row_names else self.rows[first], first)

    def get_line(self, index: int) -> str:
        """Return the first line of row `index`."""
        return self.lines[self.start_lines[index]]

    def get_number_cells(self, index: int) -> Row:
        """Return the cells of row `index` that are numbers."""
        return [self.rows[index][i] for i in sorted(self.number_indices[index])]

    def score_fit(self) -> tuple[bool, bool, int]:
        """Rank the separator: by a header as wide as the rows, then cells without separators, then regular rows."""
        header = self.header_location.header or []
        has_header = len(header) == self.width
        if self.is_space_separated or self.width == 1:
            has_header = has_header and not any("," in name for name in header)
        if self.width == 1 and not has_header:  # every wrong separator leaves "1,2" as one cell
            return False, False, 0
        unsplit_count = sum(
            any(_UNSPLIT_CELL.search(self.rows[index][i]) for i in self.text_columns) for index in self.regular_rows
        )
        return has_header, 2 * unsplit_count < len(self.regular_rows), len(self.regular_rows)

    def _is_numbered_title(self, row: Row) -> bool:
        return (self.is_space_separated or len(row) == 1) and bool(_NUMBERED_TITLE.fullmatch(" ".join(row)))

    def _get_rows_below(self, index: int) -> list[Row]:
        return [self.rows[later] for later in self.regular_rows if later > index]

    def _find_preamble_end(self) -> int:
        """Skip metadata, which can resemble data: find the last header after an empty line and above most rows."""
        stop = min(self.regular_rows[(len(self.regular_rows) - 1) // 2], _MAX_PREAMBLE_LINES)
        return max((i for i in range(1, stop) if not any(self.rows[i - 1]) and self._parse_header(i)), default=0)

    def _resolve_header_rows(self, index: int) -> HeaderLocation:
        """Choose between header row `index` and one above it. The lower wins unless it is units or mistyped data."""
        first_data_row = index + 1
        if index > 0 and (upper_header := self._parse_header(index - 1)):
            is_title = len(self.rows[index - 1]) < self.width or re.search("^#|[:=]", self.rows[index - 1][0])
            has_fewer_names = len(set(self.rows[index]) - {""}) < len(set(upper_header) - {""})
            if self._is_unit_row(index) or (has_fewer_names and not is_title):
                index -= 1
            elif len(self.number_columns) == 1 < self.width and not is_title:
                index, first_data_row = index - 1, index
        while self._is_unit_row(first_data_row):
            first_data_row += 1
        return HeaderLocation(first_data_row, self._parse_header(index), index)

    def _find_invalid_columns(self, index: int) -> set[int]:
        """Return the number columns in which row `index` has text."""
        present = {i for i, cell in enumerate(self.rows[index]) if not is_missing(cell)}
        return (present & self.number_columns) - self.number_indices[index]

    def _parse_header(self, index: int) -> Row | None:
        """Return row `index` as column names if it has text in most number columns, and a number in none."""
        row = list(self.rows[index]) or [""]
        is_comment = "#" in row[0]
        if row[0] == "#" and len(row) == self.width + 1:
            del row[0]
        row[0] = re.sub(r"^# (?!of )", "", row[0])  # as numpy.savetxt writes it
        if len(row) == self.width - 1 and not is_comment and self._has_row_names(index):
            row.insert(0, "")
            if self.number_indices[index] and not self._is_short_data_row(index):
                return row
        cells = [cell for i, cell in enumerate(row) if i in self.number_columns]
        if any(map(is_number, cells)) or (self.is_space_separated and len(row) != self.width):
            return None
        names = [cell for cell in cells if not is_missing(cell) and cell.strip("-=_:+")]
        columns_to_name = self.number_columns if row[0] else self.number_columns - {0}  # an index needs no name
        return row if 2 * len(names) > len(columns_to_name) else None

    def _has_row_names(self, index: int) -> bool:
        """Return whether row `index`, which is one cell short, can be a header above row names, as R writes it."""
        body = self._get_rows_below(index)
        if not any(row[-1] for row in body) or len(self.rows[index + 1]) != self.width:  # only a trailing separator
            return False
        first_cells = [row[0] for row in body]
        if 0 in self.text_columns or _is_consecutive(first_cells):
            return True
        is_index = all(map(str.isdecimal, first_cells)) and len(set(first_cells)) == len(first_cells)
        if self._is_quoted_header(index) and self.get_line(index + 1).lstrip().startswith('"'):
            return is_index or self.width > 2
        # A title is also split at spaces, so that separator requires more evidence.
        return is_index and self.width > 2 and (_is_ascending(first_cells) or not self.is_space_separated)

    def _is_short_data_row(self, index: int) -> bool:
        """Return whether row `index`, which has numbers and is one cell short, is a point without its last value."""
        row, first_cells = self.rows[index], [later[0] for later in self._get_rows_below(index)]
        if self._is_quoted_header(index) or all(map(_YEAR.fullmatch, row)):
            return False
        if index > 0 and len(self.rows[index - 1]) == self.width:
            return True
        if 0 in self.text_columns:
            return 0 not in self.number_indices[index]
        return not _is_consecutive(first_cells) or _is_ascending([row[0], *first_cells])

    def _is_quoted_header(self, index: int) -> bool:
        """Return whether every number in row `index` is quoted as text, unlike those in the rows below."""
        if any("," in cell for cell in self.get_number_cells(index)):  # a comma forces quotes on a number
            return False
        line, lines_below = self.get_line(index), (self.get_line(i) for i in self.regular_rows if i > index)
        is_quoted = '"' in line and not _has_unquoted_digit(line)
        return is_quoted and index < self.regular_rows[-1] and all(map(_has_unquoted_digit, lines_below))

    def _is_unit_row(self, index: int) -> bool:
        """Return whether row `index` contains units, or is a horizontal rule."""
        is_unit = [bool(_UNIT_OR_RULE.fullmatch(cell)) for cell in self.rows[index] if cell]
        return not self.number_indices[index] and 2 * sum(is_unit) >= max(1, len(is_unit))

    def _is_numeric_header(self, index: int) -> bool:
        """Return whether row `index` is a header although it has numbers, as in "country, 2019, 2020" or ", 0, 1"."""
        first_cell, labels = self.rows[index][0], self.get_number_cells(index)
        if len(self._find_invalid_columns(index)) > len(labels) or self._is_quoted_header(index):
            return True
        columns = self.number_indices[index] & set(range(self.width))  # the row may be longer than those below
        below = [[row[i] for i in columns] for row in self._get_rows_below(index)]
        if len(labels) < 2 or not below:
            return False
        if all(map(_YEAR.fullmatch, labels)) and len(set(labels)) == len(labels):
            year_count = sum(bool(_YEAR.fullmatch(cell)) for cells in below for cell in cells)
            return self.width > 2 and 2 * year_count < len(below) * len(labels)
        last_row_name = self.rows[self.regular_rows[-1]][0]
        if not first_cell and last_row_name:  # the empty cell above an index
            return _is_ascending(labels)
        is_sequence = _is_ascending(labels) and (_is_consecutive(labels) or {*map(len, labels)} == {4})
        if is_name_header(first_cell) and is_sequence:
            return first_cell != last_row_name
        if not _is_consecutive(labels):
            return False
        # pandas' default header is 0, 1, 2. If it were a point, other rows would also have only single digits.
        is_exceptional = not any(all(len(cell) == 1 for cell in cells) for cells in below)
        is_significant = len(below) * len(labels) >= _MIN_SIGNIFICANT_VALUES
        return labels[0] == "0" and bool(self._find_invalid_columns(index) or (is_exceptional and is_significant))


def _has_unquoted_digit(line: str) -> bool:
    return bool(re.search(r"\d", re.sub(r'"[^"]*"', "", line)))


def _is_ascending(cells: Row) -> bool:
    """Return whether `cells` are strictly increasing unsigned integers."""
    return all(map(str.isdecimal, cells)) and cells == sorted(set(cells), key=float)


def _is_consecutive(cells: Row) -> bool:
    """Return whether `cells` are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(cells) > 1 and any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


# Separator, decimal mark and footer


def _choose_sample(samples: dict[str, RowSample]) -> RowSample | None:
    """Return the best-fitting of the `samples` that have more than half of the maximum number of regular rows."""
    max_row_count = max(len(sample.regular_rows) for sample in samples.values())
    candidates = {
        separator: sample
        for separator, sample in samples.items()
        if sample.number_columns and 2 * len(sample.regular_rows) > max_row_count
    }
    if not candidates:
        return None
    best = max(candidates.values(), key=RowSample.score_fit)
    return _split_single_column(best, candidates) or best


def _split_single_column(sample: RowSample, candidates: dict[str, RowSample]) -> RowSample | None:
    """Return the candidate that splits a one-column `sample` further, if its header is really a title.

    "84,63" is one number under a header, but two numbers under a title.
    """
    first_data_row, _, header_row = sample.header_location
    if sample.width > 1 or header_row is None:
        return None
    title, cells = sample.rows[header_row][0], [row[0] for row in sample.rows[first_data_row:] if row]
    for separator in (",", SPACES):
        splittable = [cell for cell in cells if separator in cell and all(map(is_number, cell.split(separator)))]
        candidate = candidates.get(separator)
        if not splittable or candidate is None or candidate.width == 1:
            continue
        if title.startswith(("#", "`")) or not all(map(is_number, splittable)):
            return candidate
        has_same_prefix = len({cell.split(separator)[0] for cell in splittable}) == 1
        is_zero_padded = any(re.search(rf"{separator}0\d", cell) for cell in splittable)
        if has_same_prefix or is_zero_padded or len(splittable) < sum(map(is_number, cells)):
            return None
        if not sample.rows[first_data_row] or title.endswith(":") or candidate.header_location.header is not None:
            return candidate
        raise InputError(
            f"{splittable[0]!r} under {title[:40]!r} could be one number or several. If each line has several, "
            f"delete {title[:40]!r}. If it has one, write one of them with a decimal point and no spaces or commas."
        )
    return None


def _detect_decimal_mark(cells: list[str], separator: str) -> str | None:
    period_values, comma_values = parse_numbers(cells)
    if mark := infer_decimal_mark(period_values, comma_values):
        return mark
    # Without evidence, "1.234" has a decimal point, except with semicolons, where both conventions are common.
    has_ambiguous_commas = (is_ambiguous(period_values, comma_values) & (abs(period_values) > abs(comma_values))).any()
    return "." if separator == "," or (separator != ";" and not has_ambiguous_commas) else None


def _find_footer(text: str, sample: RowSample) -> list[str]:
    """Return the final lines of `text` that have no values, from the first that is blank or not a full row."""
    lines = text[-_MAX_SAMPLE_CHARACTERS:].split("\n")[1:][-_MAX_FOOTER_LINES:]
    start = len(lines)
    for index, line in reversed(list(enumerate(lines))):
        row = next(iter(split_lines([line], sample.separator)[0]), None) or [""]
        has_table_width = len(row) == sample.width
        has_values = any(is_number(row[i]) for i in sample.number_columns if i < len(row))
        fills_number_column = 0 in sample.number_columns and not is_missing(row[0])
        is_prose = fills_number_column and not has_table_width  # any numbers in it are not values
        is_data = is_number(row[0]) or (has_values and not is_prose) or (has_table_width and any(row[1:]))
        if is_data or line.count('"') % 2:  # an unmatched quote is part of a multi-line cell
            break
        if is_blank(line) or not has_table_width or (fills_number_column and len(row) > 1):
            start = index
    return lines[start:]


def _describe_skipped_lines(message: str, lines: list[str]) -> tuple[Note, ...]:
    lines = [line.strip(" ,;\t") for line in lines if not is_blank(line)]
    return (Note(message, count=len(lines), text=repr(lines[0][:40])),) if lines else ()


# Declared headers


def _find_declared_header(lines: list[str], separators: Sequence[str]) -> tuple[DeclaredHeader | None, Sequence[str]]:
    """Return the .lrn or Orange header, if there is one, and the separators that the rows may then have."""
    if header := _parse_lrn_header("\n".join(lines)):
        return header, [separator for separator in separators if separator in ("\t", SPACES)]
    for separator in separators:
        if separator not in WHITESPACE_SEPARATORS and (
            header := _parse_orange_header(split_lines(lines[:3], separator)[0])
        ):
            return header, [separator]
    return None, separators


def _parse_lrn_header(text: str) -> DeclaredHeader | None:
    """Parse four `%` lines: row count, column count, type codes (1 is data, 9 is the key) and column names."""
    if not (match := _LRN_HEADER.match(text)):
        return None
    codes, name_line, line_count = match[1].split(), match[2].strip(), match[0].count("\n")
    names = [name.strip() for name in name_line.split("\t" if "\t" in name_line else None)]
    if len(names) != len(codes):
        raise InputError(f"Line {line_count} has {len(names)} column names for {len(codes)} column types.")
    exclusions = {i: ID_REASON if code == "9" else _DECLARED_REASON for i, code in enumerate(codes) if code != "1"}
    return DeclaredHeader(names, line_count, exclusions)


def _parse_orange_header(rows: list[Row]) -> DeclaredHeader | None:
    """Parse three rows (names, types, optional flags), or one row of names with prefixes such as `C#` and `cD#`."""
    if len(rows) < 3 or len(names := rows[0]) < 2:
        return None
    types, flags = (row + [""] * (len(names) - len(row)) for row in rows[1:3])
    roles = [[word for word in re.split(r"(?<!\\) +", cell) if word and "=" not in word] for cell in flags]
    all_roles = [role for column_roles in roles for role in column_roles]
    line_count, is_valid = 3, all(map(_ORANGE_TYPE.fullmatch, types))
    if not all(map(_ORANGE_ROLE.fullmatch, all_roles)):  # the third row is data
        line_count, roles, all_roles = 2, [[]] * len(names), []
        is_valid = set(types) <= {*_ORANGE_NUMERIC_TYPES, "d", "discrete", "string"}
    # "s", "t" and "m" are also units, so they are no evidence of the format.
    if is_valid and {*types, *all_roles} & {*_ORANGE_NUMERIC_TYPES, "class", "meta", "ignore"}:
        excluded = [i for i in range(len(names)) if roles[i] or types[i] not in ("", *_ORANGE_NUMERIC_TYPES)]
        return DeclaredHeader(names, line_count, dict.fromkeys(excluded, _DECLARED_REASON))
    prefixes = {i: match for i, name in enumerate(names) if (match := _ORANGE_PREFIX.fullmatch(name))}
    if not any(len(match[1]) == 2 for match in prefixes.values()) and len(prefixes) < len(names):
        return None  # "C#4" alone may be an ordinary name
    if any(match[2][0].isdigit() for match in prefixes.values()):
        return None
    excluded = [i for i, match in prefixes.items() if match[1] != "C"]
    names = [prefixes[i][2] if i in prefixes else name for i, name in enumerate(names)]
    return DeclaredHeader(names, 1, dict.fromkeys(excluded, _DECLARED_REASON))
