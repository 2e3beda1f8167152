"""Format detection for tabular files, and readers for workbooks, Parquet, ARFF, JSON, .npy and .mat."""

import codecs
import csv
import importlib.util
import io
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from charset_normalizer import from_bytes
lazy from python_calamine import CalamineWorkbook, SheetVisibleEnum
lazy from scipy.io import loadmat, whosmat

from kmeans_viz.data.cells import POINT_PATTERN
from kmeans_viz.data.dataset import (
    is_column_mapping,
    to_float_matrix,
    validate_byte_count,
    validate_pixel_count,
    validate_shape,
)
from kmeans_viz.data.table import COORDINATE_ADVICE, Table, create_frame_table
from kmeans_viz.data.table_layout import (
    SEPARATORS,
    SPACES,
    TableLayout,
    detect_layout,
    is_blank,
    normalize_newlines,
    split_lines,
)
from kmeans_viz.data.text_tables import parse_coordinate_list, parse_delimited_table
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Note, create_list_note, mark_translatable
from kmeans_viz.limits import MAX_VALUES

_WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNICODE_ENCODINGS = ["ascii", "utf_8", "utf_16"]
# Given every code page, charset-normalizer misidentifies Western European text as Central European.
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030"]
_GUESSED = mark_translatable("Guessed the code page {name}. If words look wrong, give the right one as encoding.")
_FORMAT_ADVICE = "Give a table as text (such as CSV), a workbook, JSON records, or a Parquet, ARFF, .npy or .mat file."
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\w*)""")
_ARFF_DTYPES = {"numeric": "float64", "real": "float64", "integer": "float64", "string": "object"}
_ARFF_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_SHEET_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_CELL_WITH_VALUE = re.compile(rb'<c\b[^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>\s*<[vif]')
_MIN_TABLE_NUMBERS = 20  # a sheet with fewer numbers may be documentation


def read_table(path: Path, content: bytes, encoding: str | None) -> Table | NDArray[Any]:
    """Parse the `content` of `path` as a table, or as the array of the images in a .npy or .mat file."""
    if content[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{path.name} is a tar archive. Extract it, and give the path of the file with the table.")
    table: Table | NDArray[Any]
    if content.startswith(_WORKBOOK_SIGNATURES):
        table = _read_workbook(content, path.name)
    elif content.startswith(b"\x93NUMPY"):
        table = _read_npy(content, path.name)
    elif content.startswith(b"PAR1\x15"):
        table = _read_parquet(content, path.name)
    elif ".mat" in map(str.lower, path.suffixes[-2:]) and b"\0" in content[:256]:  # Octave gives text this suffix too
        table = _read_mat(content, path.name)
    else:
        text, notes = _decode_text(content, encoding, path.name)
        table = _parse_text(normalize_newlines(text), path).with_notes(*notes)
    return replace(table, source=path.resolve(), encoding=encoding) if isinstance(table, Table) else table


def read_cell_rows(path: Path, content: bytes, encoding: str | None) -> list[list[str]]:
    """Return the non-blank rows of a text file or a workbook, whatever their lengths; none for another format."""
    if content.startswith(_WORKBOOK_SIGNATURES):
        sheets = _convert_sheets_to_text(content, path.name).values()
        text = max(sheets, key=lambda sheet: len(re.findall(r"\d", sheet[:10_000])), default="")
    elif b"\0" in content[:256] and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return []
    else:
        text = normalize_newlines(_decode_text(content, encoding, path.name)[0])
    if path.suffix.lower() in (".json", ".npy"):
        return []
    lines = [line for line in text.split("\n") if not (is_blank(line) or line.startswith("#"))]
    separator = next((separator for separator in SEPARATORS if any(separator in line for line in lines)), SPACES)
    return split_lines(lines, separator)[0]


@contextmanager
def _translate_reader_errors(name: str, expected_format: str) -> Iterator[None]:
    """Convert any exception from a library to an InputError about the file `name`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be read as {expected_format}: {str(error) or 'it is truncated'}") from None


# Text formats


def _decode_text(content: bytes, encoding: str | None, name: str) -> tuple[str, tuple[Note, ...]]:
    """Decode `content` with `encoding`, or with a detected one, which is reported in a note unless it is Unicode."""
    if encoding is not None:
        try:
            encoding = "utf-8-sig" if codecs.lookup(encoding) and content.startswith(codecs.BOM_UTF8) else encoding
            return content.decode(encoding).removeprefix("\ufeff"), ()
        except UnicodeError as error:
            raise InputError(f"{name} is not {encoding} text: {error}. Give another encoding, or none.") from None
        except LookupError, TypeError:
            raise InputError(f"encoding must name a code page, like 'cp1252' or 'utf-8', not {encoding!r}.") from None
    # The library scores numbers as noise, so disable its threshold and sample only the start of the file.
    matches = from_bytes(content, steps=1, chunk_size=256, threshold=100, cp_isolation=_UNICODE_ENCODINGS + _CODE_PAGES)
    # A header is too short to score reliably, and in practice text that is valid UTF-8 is UTF-8.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None or re.search("[\x01-\x08]", str(best)[:1000]):
        raise InputError(f"{name} is not text in a known encoding. {_FORMAT_ADVICE}")
    return str(best), () if best.encoding in _UNICODE_ENCODINGS else (Note(_GUESSED, name=best.encoding),)


def _parse_text(text: str, path: Path) -> Table:
    if re.match(r"(\s*[%#].*\n)*\s*@(relation|attribute)\s", text, re.IGNORECASE):
        return _parse_arff(text, path.name)
    if path.suffix.lower() == ".json" or re.match(r'[\s\[]*\{\s*"', text):
        return _parse_json(text, path.name)
    if table := parse_coordinate_list(text):
        return table
    if layout := detect_layout(text):
        return parse_delimited_table(text, layout)
    advice = COORDINATE_ADVICE if POINT_PATTERN.search(text) else _FORMAT_ADVICE
    raise InputError(f"{path.name} has no rows of numbers. {advice}")


def _parse_arff(text: str, name: str) -> Table:
    """Parse Weka's format: a line for each column, then CSV. scipy's reader supports neither strings nor accents."""
    header, *body = re.split(r"(?im)^[ \t]*@data\s", re.sub(r"(?m)^[ \t]*%.*", "", text), maxsplit=1)
    attributes, rows = _ARFF_ATTRIBUTE.findall(header), "".join(body)
    first_row = _ARFF_QUOTED.sub("value", rows.lstrip().partition("\n")[0])
    whitespace = "\t" if first_row.count("\t") == len(attributes) - 1 else r"\s+"
    with _translate_reader_errors(name, "ARFF"):
        frame = pd.read_csv(
            io.StringIO(rows),
            sep="," if "," in first_row else whitespace,
            header=None,
            dtype=object,
            quotechar="'" if re.search(r"(?m)(^|[,\s])'", rows) else '"',
            escapechar="\\",
            skipinitialspace=True,
            na_values="?",
            keep_default_na=False,
        )
        if frame.shape[1] != len(attributes):
            raise ValueError(f"it declares {len(attributes)} attributes, but its first row has {frame.shape[1]} values")
        dtypes = {i: _ARFF_DTYPES.get(type_name.lower(), "category") for i, (_, type_name) in enumerate(attributes)}
        labels = [label.strip("'\"") for label, _ in attributes]
        return create_frame_table(frame.astype(dtypes).set_axis(labels, axis=1))


def _parse_json(text: str, name: str) -> Table:
    """Parse records (in a list, under a key or one per line), a list of points, or a dict of columns or points."""
    with _translate_reader_errors(name, "JSON"):
        joined, line_break_count = re.subn(r"(?<=[}\]])\s*\n\s*(?=[{\[])", ",", text)
        data = json.loads(f"[{joined}]" if line_break_count else text)
        values = data.values() if isinstance(data, dict) else [data]
        if record_lists := [
            value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)
        ]:
            return create_frame_table(pd.json_normalize(max(record_lists, key=len)))
        # DataFrame.to_json keys each column by row number.
        is_keyed_by_row = all(isinstance(value, dict) and all(map(str.isdecimal, value)) for value in values)
        if isinstance(data, list) or is_column_mapping(data) or is_keyed_by_row:
            return create_frame_table(pd.DataFrame(data).reset_index(drop=True))
        if any(isinstance(value, dict) or np.ndim(value) > 1 for value in values):
            raise InputError(f'{name} must contain a list of records, like [{{"x": 1, "y": 2}}, {{"x": 3, "y": 4}}].')
        return create_frame_table(pd.DataFrame(to_float_matrix(list(values)), pd.Index(data, name="name")))


# Binary formats


def _read_npy(content: bytes, name: str) -> Table | NDArray[Any]:
    with _translate_reader_errors(name, "an array of numbers"):
        array = np.load(io.BytesIO(content), allow_pickle=False)
        return array if array.ndim > 2 else create_frame_table(array if array.dtype.names else to_float_matrix(array))


def _read_parquet(content: bytes, name: str) -> Table:
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(f"Reading {name} needs the parquet extra: pip install pyarrow")
    with _translate_reader_errors(name, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        metadata, label = file.metadata, f"{name}, once decompressed,"
        validate_shape(metadata.num_rows, metadata.num_columns)
        validate_byte_count(sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)), label)
        batches, byte_count = [], 0
        for batch in file.iter_batches(batch_size=4096):  # the metadata counts a repeated value only once
            byte_count += batch.nbytes
            validate_byte_count(byte_count, label)
            batches.append(batch)
        return create_frame_table(pa.Table.from_batches(batches, file.schema_arrow).to_pandas())


def _read_mat(content: bytes, name: str) -> Table | NDArray[Any]:
    """Read the largest numeric variable or, if it is a vector, all vectors of its length. RGB(A) stays an array."""
    with _translate_reader_errors(name, "a MATLAB file of version 7 or earlier"):
        variables = whosmat(io.BytesIO(content))
        shapes = {key: shape for key, shape, dtype in variables if dtype in ("double", "single") or "int" in dtype}
        if not shapes:
            raise InputError(f"{name} contains no full numeric matrix. Save one outside any struct or cell array.")
        largest = max(shapes, key=lambda key: math.prod(shapes[key]))
        height, width, *depth = shapes[largest]
        if depth in ([3], [4]):
            validate_pixel_count(height, width, name)
            return np.ascontiguousarray(loadmat(io.BytesIO(content), variable_names=[largest], mat_dtype=True)[largest])
        if depth:
            raise InputError(
                f"Variable {largest!r} in {name} has shape {shapes[largest]}. "
                "It must be (n, d) for points, or (h, w, 3) or (h, w, 4) for a photograph."
            )
        is_vector = min(height, width) == 1
        validate_shape(*((max(height, width), 1) if is_vector else (height, width)))
        keys = [key for key in shapes if sorted(shapes[key]) == sorted(shapes[largest])] if is_vector else [largest]
        arrays = loadmat(io.BytesIO(content), variable_names=keys)
        data = {key: arrays[key].ravel() for key in keys} if is_vector else to_float_matrix(arrays[largest])
        table = create_frame_table(pd.DataFrame(data))
    return table.with_notes(Note(mark_translatable("Variables read: {names}."), names=create_list_note(keys)))


def _read_workbook(content: bytes, name: str) -> Table:
    """Read the first visible sheet that contains a table. It is converted to text, to reuse the text heuristics."""
    candidates: list[tuple[str, str, TableLayout]] = []
    for sheet_name, text in _convert_sheets_to_text(content, name).items():
        if not candidates and (table := parse_coordinate_list(text)):
            return table
        if layout := detect_layout(text, ["\t"]):
            candidates.append((sheet_name, text, layout))
    if not candidates:
        raise InputError(f"No sheet of {name} has rows of numbers.")
    sheet_name, text, layout = max(candidates, key=lambda candidate: min(candidate[2].number_count, _MIN_TABLE_NUMBERS))
    note = Note(mark_translatable("Read the sheet {name}."), name=repr(sheet_name))
    return parse_delimited_table(text, layout, is_sheet=True).with_notes(note)


def _convert_sheets_to_text(content: bytes, name: str) -> dict[str, str]:
    """Return each visible sheet as tab-separated text, keyed by sheet name."""
    texts = {}
    # The library's warning concerns merged cells, which are not used here.
    with (
        _translate_reader_errors(name, "a workbook"),
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        if content.startswith(b"PK"):
            _validate_workbook_size(zipfile.ZipFile(io.BytesIO(content)), name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(metadata.name)
                validate_shape(max(1, sheet.height - 1), max(1, sheet.width))
                buffer = io.StringIO()
                csv.writer(buffer, delimiter="\t").writerows(map(_format_cell, row) for row in sheet.to_python(False))
                texts[metadata.name] = normalize_newlines(buffer.getvalue())
    return texts


def _validate_workbook_size(archive: zipfile.ZipFile, name: str) -> None:
    """Reject a workbook that decompresses past the size limit, or whose most distant cell makes its grid too large."""
    validate_byte_count(sum(member.file_size for member in archive.infolist()), name)
    for member in archive.namelist():
        with archive.open(member) as stream:
            dimension = _SHEET_DIMENSION.search(prefix := stream.read(4096))
            if not dimension or _count_cells(dimension[1], int(dimension[2])) <= MAX_VALUES:
                continue
            # The dimension includes cells that have only a format. The grid covers only cells with values.
            last_column, last_row = b"A", 1
            for cell in _CELL_WITH_VALUE.finditer(prefix + stream.read()):
                last_column = max(last_column, cell[1], key=lambda letters: (len(letters), letters))
                last_row = max(last_row, int(cell[2]))
        if _count_cells(last_column, last_row) > MAX_VALUES:
            raise InputError(
                f"A sheet of {name} reaches cell {last_column.decode()}{last_row}; "
                f"the limit is {MAX_VALUES:,} cells. Delete the cells outside the table, or save the table as CSV."
            )


def _count_cells(column_letters: bytes, row_number: int) -> int:
    """Return the number of cells in the range from A1 to the given cell."""
    column_count: int = sum((letter - 64) * 26**power for power, letter in enumerate(column_letters[::-1]))
    return column_count * row_number


def _format_cell(cell: object) -> object:
    """Format a float `cell` unambiguously: 1.234 becomes "1.2340", so that its period cannot be a group mark."""
    if not isinstance(cell, float):
        return cell
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
