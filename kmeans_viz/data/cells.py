"""The meaning of a table's cells: which are numbers, and which numbers must not be clustered.

A number may have either decimal mark, group marks and a currency. IDs, class labels, totals and distances are excluded.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, takewhile
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.data.columns import TERMS, normalize_header, normalize_row_name
from kmeans_viz.i18n.translator import mark_translatable

_MISSING_TOKENS = "NA N/A N.A. NaN <NA> Null None ? . .. ... - -- – — #N/A #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL!"
MISSING_MARKERS = frozenset(
    form for token in ("", *_MISSING_TOKENS.split()) for form in (token, token.lower(), token.upper())
)

_INTEGER, _DECIMAL = r" *[-+−]?\d+", r" *[-+−]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)? *"
_EITHER_MARK = rf"(?:{_INTEGER},\d+ *|{_DECIMAL})"
# Coordinates in brackets, such as "(2, 10)" or "[1,5; 3]".
POINT_PATTERN = re.compile(rf"[(\[](?:{_DECIMAL}(?:,{_DECIMAL})+|{_EITHER_MARK}(?:;{_EITHER_MARK})+)[)\]]")

_UNITS = " $€£¥₹%"
# The groups are an accounting parenthesis, a leading minus, the digits and a trailing minus.
_SIGNED_NUMBER = re.compile(rf"[{_UNITS}]*(?:(\()|(-)|\+)?[{_UNITS}]*([\d.,](?:.*[\d.])?)[{_UNITS}]*(?(1)\)|(-)?)")
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE)
_PERIOD_DIGITS, _COMMA_DIGITS = (
    re.compile(
        rf"(?:\d+(?:[{decimal}]\d+|\.)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"  # without group marks, or with them
        rf"|[1-9]\d{{0,2}}(?:(?:[{group}]\d{{2}})*(?:[{group}]\d{{3}})+|(?:[ '’]\d{{3}})+)(?:[{decimal}]\d+)?"
    )
    for decimal, group in (".,", ",.")
)
_MAX_NUMBER_LENGTH = 400
_SAMPLE_SIZE = 200  # cells sampled to distinguish a text column from a numeric one

# Translators: why columns were left out of the clustering, here and in the next four messages.
ID_REASON = mark_translatable("{columns} (id or row number)")
COUNTER_REASON = mark_translatable("{columns} (counts the rows)")
DATE_REASON = mark_translatable("{columns} (dates)")
_CLASS_REASON = mark_translatable("{columns} (class labels)")
_RESULT_REASON = mark_translatable("{columns} (results of an earlier clustering)")

# Translators: {place} is "line 5" or "row 5", here and in the next message.
TOTALS_EXCLUDED = mark_translatable("Left out {place}, which holds the totals or means of the rows above it.")
TOTALS_SUSPECTED = mark_translatable("Read {place} as a point. If it is a row of totals, delete it.")

_NOUN = f"(?:{TERMS.entity}|{TERMS.modifier})"
_NOUN_SUFFIX = f" (?:{TERMS.connector} )?{_NOUN}"
# Spaces after a noun are optional, because German and Chinese compounds have none.
_ID_HEADER = re.compile(
    rf"(.* )?(id|code)( ?{TERMS.number}| ?code)?|id{TERMS.entity}|unnamed 0( \d+)?|row ?(names?|labels?)"
    rf"|({_NOUN} ?)?{TERMS.identifier}|{TERMS.identifier}{_NOUN_SUFFIX}|{_NOUN} ?{TERMS.number}"
)
# These can also name features, so the values must confirm it.
_POSSIBLE_ID_HEADER = re.compile(
    rf"index|idx|level 0|s ?n|key|{TERMS.number}|({TERMS.identifier}|cod) .*|.* (no|nr)|{TERMS.entity}"
    rf"|(?!num |number |#){TERMS.number}{_NOUN_SUFFIX}"  # in English this word order names a count
)
_LONG_ID_HEADER = re.compile(rf"(.* )?({TERMS.code}|(tele)?phone( no| number)?)")
_DATE_HEADER = re.compile(
    rf"(.* )?{TERMS.date}( ?\d+| time| serial| key)?|{TERMS.date} ((of|{TERMS.connector}) .*|\w+ed)"
)
_EVENT_HEADER = re.compile(r"joined|hired|created|updated|modified|sign ?up")  # a date only within _DAY_COUNT_RANGE
_CLASS_HEADER = re.compile(
    rf"(({TERMS.qualifier}|{_NOUN}) ?)?{TERMS.label}"
    rf"( ?\d+| ?{TERMS.number}| ?{TERMS.identifier}| {TERMS.qualifier}| {TERMS.connector} {_NOUN})?|labels"
)
_QUANTITY_HEADER = re.compile(rf"(?!{TERMS.date} ).+ ({TERMS.preposition} .+|by (?!id$).+|to date|de code)")
_DAY_COUNT_RANGE = 29_221, 54_789  # 1980 to 2049, in spreadsheet days
_MIN_SEQUENCE_LENGTH = 10  # a shorter column may be consecutive or unique by coincidence
_MAX_COINCIDENCE_ROWS = 5  # in a table this short, a point may equal the column sums by coincidence
_MAX_COINCIDENCE_SUM = 100  # as may integers below this


# Numbers


@dataclass(frozen=True)
class ParsedColumn:
    """A column's `values`, which are NaN where a cell is missing, invalid or ambiguous."""

    values: Floats
    invalid_mask: NDArray[np.bool_]  # cells that are neither a number nor a missing-value marker
    ambiguous_mask: NDArray[np.bool_]  # cells such as "1,234" whose decimal mark cannot be inferred

    @property
    def number_count(self) -> int:
        """The number of cells that contain a number, including ambiguous ones."""
        return int(np.count_nonzero(~np.isnan(self.values) | self.ambiguous_mask))

    @property
    def is_numeric(self) -> bool:
        """Whether the column contains numbers, with few enough invalid cells for those to be typing errors."""
        count = self.number_count
        return bool(count > 0 and np.count_nonzero(self.invalid_mask) <= max(min(count, 3), count // 4))


def parse_number(cell: str) -> tuple[float, float]:
    """Return the value of `cell` with a period as the decimal mark, and with a comma. Each is NaN if invalid."""
    text = cell.strip()
    if text.isdecimal():
        return (float(text),) * 2
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    match = _SIGNED_NUMBER.fullmatch(text) if len(text) <= _MAX_NUMBER_LENGTH else None
    if match is None:
        return (float(text),) * 2 if _INFINITY.fullmatch(text) else (math.nan,) * 2
    parenthesis, minus, digits, trailing_minus = match.groups()
    sign = -1.0 if parenthesis or minus or trailing_minus else 1.0
    compact = digits.replace(" ", "").replace("'", "").replace("’", "")
    return (
        sign * float(compact.replace(",", "")) if _PERIOD_DIGITS.fullmatch(digits) else math.nan,
        sign * float(compact.replace(".", "").replace(",", ".")) if _COMMA_DIGITS.fullmatch(digits) else math.nan,
    )


def parse_numbers(cells: Iterable[str]) -> tuple[Floats, Floats]:
    """Apply `parse_number` to `cells`, and return the arrays `period_values` and `comma_values`."""
    pairs = np.fromiter(map(parse_number, cells), dtype=(np.float64, 2)).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return not all(map(math.isnan, parse_number(cell)))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or one of `MISSING_MARKERS`."""
    return cell.strip() in MISSING_MARKERS


def is_ambiguous(period_values: Floats, comma_values: Floats) -> NDArray[np.bool_]:
    """Return the mask of cells, such as "1,234", that have a different valid value with each decimal mark."""
    return (period_values < comma_values) | (period_values > comma_values)


def infer_decimal_mark(period_values: Floats, comma_values: Floats) -> str | None:
    """Return the decimal mark used by over 80% of the cells that are valid with only one mark, or None."""
    period_count = np.count_nonzero(np.isnan(comma_values) & ~np.isnan(period_values))
    comma_count = np.count_nonzero(np.isnan(period_values) & ~np.isnan(comma_values))
    return "." if period_count > 4 * comma_count else "," if comma_count > 4 * period_count else None


def can_contain_numbers(column: pd.Series[Any]) -> bool:
    """Test the dtype and a sample of `column`, so that a long text column need not be parsed."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind in "iuf"
    present = column if column.iloc[:_SAMPLE_SIZE].notna().all() else column.dropna()
    cells = [str(cell) for cell in present.iloc[:: max(1, len(present) // _SAMPLE_SIZE)].dropna()]
    return any(map(is_number, cells)) or all(map(is_missing, cells))


def parse_column(column: pd.Series[Any], decimal: str | None) -> ParsedColumn:
    """Parse `column`. `decimal` is the table's decimal mark, used if the column itself does not determine one."""
    invalid_mask, ambiguous_mask = np.zeros((2, len(column)), dtype=bool)
    if column.dtype.kind in "iufb":
        return ParsedColumn(column.to_numpy(np.float64, na_value=np.nan), invalid_mask, ambiguous_mask)
    cells = column.to_numpy(object)
    values = np.full(len(cells), np.nan)
    number_types = {cell_type for cell_type in set(map(type, cells)) if issubclass(cell_type, Real | Decimal)}
    is_typed = np.fromiter((type(cell) in number_types for cell in cells), dtype=bool, count=len(cells))
    values[is_typed] = cells[is_typed].astype(np.float64)
    is_text = ~is_typed & ~pd.isna(cells)
    codes, strings = pd.factorize(np.fromiter(map(str, cells[is_text]), dtype=object))
    values[is_text], invalid_mask[is_text], ambiguous_mask[is_text] = (
        array[codes] for array in _parse_strings(strings, decimal)
    )
    return ParsedColumn(values, invalid_mask, ambiguous_mask)


def _parse_strings(strings: NDArray[Any], decimal: str | None) -> tuple[NDArray[Any], ...]:
    """Return the values, invalid mask and ambiguous mask of a column's distinct `strings`."""
    period_values, comma_values = parse_numbers(strings)
    values = np.where(np.isnan(period_values), comma_values, period_values)
    invalid_mask, ambiguous_mask = np.isnan(values), is_ambiguous(period_values, comma_values)
    invalid_mask[invalid_mask] = [not is_missing(text) for text in strings[invalid_mask]]
    has_letter_suffix = any(re.fullmatch(r"\d+[A-Z]+", text) for text in strings[invalid_mask])
    if has_letter_suffix and any(re.match(r"0\d", text) for text in strings):  # with "01", "2A" is a code, not a typo
        invalid_mask = ~np.fromiter(map(is_missing, strings), dtype=bool)
        values[:], ambiguous_mask[:] = np.nan, False
    mark = infer_decimal_mark(period_values, comma_values)
    # With "870", the comma in "1,200" is a group mark: decimals would be "870,000" and "1,200", or "870" and "1,2".
    padded = next((text for text in strings[ambiguous_mask] if text.rstrip().endswith("0")), None)
    if not mark and padded and (np.abs(values[period_values == comma_values]) >= 100).any():
        mark = "." if "," in padded else ","
    values_by_mark = {".": period_values, ",": comma_values, None: np.full_like(values, np.nan)}
    values[ambiguous_mask] = values_by_mark[mark or decimal][ambiguous_mask]
    return values, invalid_mask, ambiguous_mask & np.isnan(values)


# Columns that are not features


def find_non_feature_columns(headers: Sequence[str] | None, numeric: Mapping[int, ParsedColumn]) -> dict[int, str]:
    """Find the columns that contain IDs, row numbers, dates, class labels or the results of a clustering.

    Parameters
    ----------
    headers : sequence of str or None
        The header of every column, or None if the table has no header.
    numeric : mapping of int to ParsedColumn
        The numeric columns, keyed by ascending column index.

    Returns
    -------
    dict of int to str
        For each column to exclude, the message that gives the reason.
    """
    names = dict(enumerate(map(normalize_header, headers or ())))
    columns = {i: column.values[~np.isnan(column.values)] for i, column in numeric.items()}
    reasons: dict[int, str] = {}
    for i, values in columns.items():
        name, others = names.get(i, ""), [columns[j] for j in columns if j != i]
        if not len(values) or _QUANTITY_HEADER.fullmatch(name):
            continue
        is_leading = all(j in reasons for j in columns if j < i)
        if _is_date(name, values):
            reasons[i] = DATE_REASON
        elif not _is_integral(values):
            continue
        elif _is_id(name, values, others, numeric[i].invalid_mask.any(), is_leading):
            reasons[i] = ID_REASON
        elif _is_class_label(name, values, others, is_outermost=i in (min(columns), max(columns))):
            reasons[i] = _CLASS_REASON
        elif len(others) > 1 and _is_row_counter(values) and not re.fullmatch(r"[xyz] ?\d*", name):
            reasons[i] = COUNTER_REASON
    for i in numeric:
        if re.fullmatch(r"cluster( \d+|),distance\1", f"{names.get(i - 1)},{names.get(i)}") and min(numeric) < i - 1:
            reasons[i - 1] = reasons[i] = _RESULT_REASON
    return reasons


def is_name_header(cell: str) -> bool:
    """Return whether `cell` is the header of a column of names or IDs, such as "Student"."""
    return bool(
        re.fullmatch(rf"(.* )?(id|names?)|{TERMS.entity}(s|id)?|pupil|team|city|country", normalize_header(cell))
    )


def _is_date(name: str, values: Floats) -> bool:
    """Return whether `name` denotes a date and `values` are spreadsheet day counts or numbers such as 20240131."""
    if _EVENT_HEADER.fullmatch(name):
        return bool(_DAY_COUNT_RANGE[0] <= values.min() and values.max() < _DAY_COUNT_RANGE[1])
    return bool(_DATE_HEADER.fullmatch(name) and values.min() >= 10_000)


def _is_id(name: str, values: Floats, others: list[Floats], has_letters: np.bool_, is_leading: bool) -> bool:
    """Return whether the integer `values` are IDs. `is_leading` means that no feature column precedes them."""
    min_long_id = 1e6 if "phone" in name else 1e3
    if _ID_HEADER.fullmatch(name) or (_LONG_ID_HEADER.fullmatch(name) and values.max() >= min_long_id):
        return True
    if not others or (name and not _POSSIBLE_ID_HEADER.fullmatch(name)):
        return False
    if not name:  # require a fixed length, and a magnitude that alone would determine the clusters
        is_long = len(f"{values.min():.0f}") == len(f"{values.max():.0f}") >= 7
        return is_long and all(1e3 * np.abs(other).max(initial=0) < values.min() for other in others)
    is_ascending = (np.diff(values) >= 0).all() and 2 * len(np.unique(values)) > len(values)
    if is_leading and is_ascending and re.fullmatch(TERMS.number, name):  # variants of one item may share its number
        return True
    increments = np.diff(np.sort(values))
    is_significant = len(values) >= _MIN_SEQUENCE_LENGTH or (np.diff(values) > 0).all()
    return bool(has_letters or (increments == 1).all() or (is_leading and increments.all() and is_significant))


def _is_class_label(name: str, values: Floats, others: list[Floats], is_outermost: bool) -> bool:
    """Return whether `values` are class labels. Without a `name`, they must be in blocks in an outermost column."""
    if not (_CLASS_HEADER.fullmatch(name) if name else is_outermost) or not _has_only_small_integers(values):
        return False
    classes, sizes = np.unique(values, return_counts=True)
    if name:
        return bool(others) and len(classes) < len(values)
    is_in_blocks = np.count_nonzero(np.diff(values)) == len(classes) - 1 > 0 and sizes.min() > 1
    return bool(is_in_blocks and classes[0] <= 1 and len(others) > 1 and not all(map(_has_only_small_integers, others)))


def _is_row_counter(values: Floats) -> bool:
    return bool(len(values) >= _MIN_SEQUENCE_LENGTH and values[0] in (0, 1) and (np.diff(values) == 1).all())


def _is_integral(values: Floats) -> bool:
    """Return whether all `values` are integers. Testing a prefix first rejects most float columns quickly."""
    return all(np.isfinite(part).all() and (part == np.round(part)).all() for part in (values[:100], values))


def _has_only_small_integers(values: Floats) -> bool:
    return bool(((values >= -1) & (values <= 30)).all()) and _is_integral(values)


# Summary rows. A label alone is not sufficient: the values must also be sums or means.


def count_rows_above_totals(cells: pd.DataFrame, decimal: str | None) -> int:
    """Count the rows of `cells` above any final rows that are labeled as totals or means and contain them."""
    labels = list(takewhile(bool, map(_find_summary_label, cells.iloc[1:].tail(5).to_numpy(object)[::-1])))[::-1]
    for row, label in enumerate(labels, len(cells) - len(labels)):
        columns = [
            parse_column(column, decimal).values[: row + 1]
            for _, column in cells.items()
            if can_contain_numbers(column)
        ]
        kinds = [_classify_summary(column, tolerance=0.02) for column in columns if not np.isnan(column[-1])]
        is_category = cells.iloc[:row].isin([label]).any(axis=None)
        if not is_category and (("sum" in kinds and _is_term(label, TERMS.total)) or set(kinds) <= {"mean"}):
            return row
    return len(cells)


def classify_last_row(values: Floats, excluded_columns: list[pd.Series[Any]]) -> str | None:
    """Return `TOTALS_EXCLUDED` if the last row of (n, d) `values` is totals, `TOTALS_SUSPECTED` if it may be, or None.

    `excluded_columns` are the table's other columns, which may label the rows.
    """
    if len(values) < 3 or not all(_classify_summary(column, tolerance=0.002) for column in values.T):
        is_labeled = any(_find_summary_label(column.iloc[-1:]) and column.is_unique for column in excluded_columns)
        return TOTALS_SUSPECTED if is_labeled else None
    blank_masks = (column.isna() | column.isin([""]) for column in excluded_columns)
    if any(is_blank.iloc[-1] and not is_blank.iloc[:-1].any() for is_blank in blank_masks):
        return TOTALS_EXCLUDED
    # Means, and sums whose signs cancel, lie within the range of the data, where a real point could equal them.
    extreme_count = np.count_nonzero(np.abs(values[-1]) > np.fmax.reduce(np.abs(values[:-1])))
    if not extreme_count:
        return None
    has_small_integers = (values == values.round()).all() and np.abs(values[-1]).max() < _MAX_COINCIDENCE_SUM
    is_certain = len(values) > _MAX_COINCIDENCE_ROWS and extreme_count > 1 and not has_small_integers
    return TOTALS_EXCLUDED if is_certain else TOTALS_SUSPECTED


def _find_summary_label(row: Iterable[Any]) -> str:
    """Return a cell such as "Total", or a first cell such as "Mean", or "". In a later cell, "average" is a grade."""
    cells = [str(cell).strip() for cell in row if pd.isna(cell) is not True]
    total_labels = (cell for cell in cells if _is_term(cell, TERMS.total))
    return next(chain(total_labels, (cell for cell in cells[:1] if _is_term(cell, TERMS.mean))), "")


def _is_term(cell: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, normalize_header(cell.lower())))


def _classify_summary(column: Floats, tolerance: float) -> str | None:
    """Return "mean" or "sum" if the last value of `column` is that of the others, within a relative `tolerance`."""
    above = column[:-1][np.isfinite(column[:-1])]
    summaries = {"mean": above.sum() / len(above), "sum": above.sum()} if len(above) else {}
    return next((kind for kind, value in summaries.items() if abs(column[-1] - value) <= tolerance * abs(value)), None)


# Distance matrices


def is_distance_matrix(cells: pd.DataFrame, headers: Sequence[str], decimal: str | None) -> bool:
    """Return whether the table is square and symmetric, with a zero diagonal and row names equal to `headers`.

    The row names are the index or an extra first column. The diagonal and one triangle may be missing.
    """
    offset = len(headers) - len(cells)
    if len(cells) < 2 or offset not in (0, 1):
        return False
    name_pairs = zip(cells.iloc[:, 0] if offset else cells.index, headers[offset:], strict=True)
    if any(normalize_row_name(row) != normalize_row_name(column) for row, column in name_pairs):
        return False
    values = np.column_stack([parse_column(column, decimal).values for _, column in cells.iloc[:, offset:].items()])
    np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    values = np.where(np.isnan(values), values.T, values)
    return bool(np.allclose(values, values.T) and np.allclose(values.diagonal(), 0, atol=1e-7 * np.abs(values).max()))
