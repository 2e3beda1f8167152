"""Text files and workbooks, in many layouts and dialects."""

import copy
import itertools
import pickle

import numpy as np
import openpyxl
import pytest
from support.data import format_notes, load_dataset, load_matching_points

from kmeans_viz import InputError
from kmeans_viz.data import dataset

POINTS = [[1.5, 20], [2.25, 31], [4, 17]]
AB, XY = ("a", "b"), ("x", "y")
ROWS = "1.5,20\n2.25,31\n4,17\n"
NAMED = "P,1.5,20\nQ,2.25,31\nR,4,17\n"


@pytest.fixture
def write_file(tmp_path):
    def save(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def write_workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


SAME_TABLE = {
    "plain": ("a,b\n" + ROWS, AB),
    "no header": (ROWS, XY),
    "old Mac line ends": ("a,b\r1.5,20\r2.25,31\r4,17", AB),
    "doubled line ends": ("a,b\r\r\n1.5,20\r\r\n2.25,31\r\r\n4,17\r\r\n", AB),
    "semicolons, points": ("a;b\n1.5;20\n2.25;31\n4;17\n", AB),
    "semicolons, commas": ("a;b\n1,5;20\n2,25;31\n4;17\n", AB),
    "semicolons, commas, no header": ("1,5;20\n2,25;31\n4,0;17\n", XY),
    "quoted decimal commas": ('a,b\n"1,5",20\n"2,25",31\n4,17\n', AB),
    "spaces, decimal commas": ("1,5 20,0\n2,25 31,0\n4,0 17,0\n", XY),
    "comma and space": ("a, b\n1.5, 20\n2.25, 31\n4, 17\n", AB),
    "comma and tab": ("1.5,\t20\n2.25,\t31\n4,\t17\n", XY),
    "spaces around commas": ("a , b \n1.5 , 20 \n2.25 , 31 \n4 , 17 \n", AB),
    "uneven tabs": ("a\tb\n1.5\t\t20\n2.25\t31\n4\t\t17\n", AB),
    "markdown": ("| a | b |\n|---|---|\n| 1.5 | 20 |\n| 2.25 | 31 |\n| 4 | 17 |\n", AB),
    "aligned names with spaces": ("town   a  b\nNew York  1.5  20\nRome  2.25  31\nLe Mans  4  17\n", AB),
    "aligned header with spaces": ("a cm   b kg\n1.5    20\n2.25   31\n4      17\n", ("a cm", "b kg")),
    "numpy's header": ("# a b\n1.5 20\n2.25 31\n4 17\n", AB),
    "numpy's header, commas": ("# a,b\n" + ROWS, AB),
    "R's row names": ('"a" "b"\n"P q" 1.5 20\n"Q" 2.25 31\n"R" 4 17\n', AB),
    "R's row numbers": ("a,b\n1,1.5,20\n2,2.25,31\n3,4,17\n", AB),
    "pandas' index": (",a,b\n7,1.5,20\n0,2.25,31\n3,4,17\n", AB),
    "pandas' default header": (",0,1\n0,1.5,20\n1,2.25,31\n2,4,17\n", ("0", "1")),
    "years as header": ("land,2019,2020\n" + NAMED, ("2019", "2020")),
    "separator after data rows only": ("a,b\n1.5,20,\n2.25,31,\n4,17,\n", AB),
    "separator after header only": ("a,b,\n" + ROWS, AB),
    "title": ("Survey of 2024, north\n\na,b\n" + ROWS, AB),
    "padded title": ("Survey,,\n,,\nn,a,b\n" + NAMED, AB),
    "title over no header": ("Survey\n" + ROWS, XY),
    "details with numbers": ("Rows,3\n\na,b\n" + ROWS, AB),
    "padded details": ("Year,2024,\nRows,3,\nn,a,b\n" + NAMED, AB),
    "offset": (",,\n,a,b\n,1.5,20\n,2.25,31\n,4,17\n", AB),
    "name with a number": ("Store Name,a,b\nStore 1,1.5,20\nStore 2,2.25,31\nStore 3,4,17\n", AB),
    "comment as wide as R's header": ("# my data\n1.5 20 u v\n2.25 31 u v\n4 17 u v\n", ("x0", "x1")),
    "numbered title": ("Exercise 3\n\nP 1.5 20\nQ 2.25 31\nR 4 17\n", ("x1", "x2")),
    "last grade is average": ("a,b,grade\n1.5,20,low\n2.25,31,high\n4,17,average\n", AB),
    "prose with numbers": ("Notes on it\n3 rows\n\nTaken in 2024\n1.5 20\n2.25 31\n4 17\n", XY),
    "units": ("a,b\ncm,(kg)\n" + ROWS, AB),
    "dashes for units": ("n,a,b\n,-,$\n" + NAMED, AB),
    "groups over the header": (",Size,\nn,a,b\n" + NAMED, AB),
    "empty rows": ("a,b\n\n1.5,20\n,\n2.25,31\n  \n4,17\n,\n\n", AB),
    "totals": ("n,a,b\n" + NAMED + "Total,7.75,68\n", AB),
    "totals under numbers": ("id,a,b\n1,1.5,20\n2,2.25,31\n3,4,17\n\nMean:,2.6,22.7\n", AB),
    "totals beside the table": ("a,b\n" + ROWS + "Total,7.75,68\n", AB),
    "remarks": ("a,b\n" + ROWS + "\nSource: a survey,\n", AB),
    "remarks, spaces": ("a b\n1.5 20\n2.25 31\n4 17\nTaken in 2024 by hand\n", AB),
    "times with spaces": (
        "5 Jan 2024 10:00,1.5,20\n6 Jan 2024 11:00,2.25,31\n7 Jan 2024 12:00,4,17",
        ("x1", "x2"),
    ),
    "semicolons in text": ("n,a,b\np;q,1.5,20\nr;s,2.25,31\nt;u,4,17\n", AB),
    "quotes in text": ('n,a,b\n5" nail,1.5,20\n"x, ""y""\nz",2.25,31\nO\'Neil,4,17\n', AB),
    "money and shares": ("a,b\n$1.50,20%\n$2.25,31%\n$4.00,17%\n", AB),
    "date serials": ("date,a,b\n45306,1.5,20\n45310,2.25,31\n45400,4,17\n", AB),
}


@pytest.mark.parametrize(("text", "columns"), SAME_TABLE.values(), ids=SAME_TABLE)
def test_equivalent_layouts_give_same_points(write_file, text, columns):
    data = load_dataset(write_file(text))
    assert (data.points.tolist(), data.columns, data.input_row_count) == (POINTS, columns, 3)
    assert data.create_frame()[list(columns)].to_numpy().tolist() == POINTS


@pytest.mark.parametrize("seed", range(3))
def test_random_tables_round_trip_in_every_dialect(write_file, seed):
    rng = np.random.default_rng(seed)
    for separator, mark, has_header, has_names in itertools.product(",;\t| ", ".,", [0, 1], [0, 1]):
        points = rng.normal(0, 500, (rng.integers(3, 30), rng.integers(2, 5))).round(2)
        quote = '"' * (separator == mark)
        rows = [
            [f"P{i}"] * has_names + [quote + f"{value:.2f}".replace(".", mark) + quote for value in point]
            for i, point in enumerate(points)
        ]
        header = [["name"] * has_names + list("abcd"[: points.shape[1]])] * has_header
        data = load_dataset(write_file("\n".join(map(separator.join, header + rows))))
        assert np.array_equal(data.points, points), (separator, mark, has_header, has_names)
        assert (data.has_column_names, data.names is not None) == (has_header, has_names)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "Größe"),
        ("utf-8-sig", "Größe"),
        ("utf-16", "Größe"),
        ("cp1252", "Température (°C)"),
        ("cp1251", "Возраст"),
        ("cp932", "年齢"),
    ],
)
def test_encodings(write_file, encoding, name):
    assert load_dataset(write_file(f"{name},b\n" + ROWS * 100, encoding)).columns == (name, "b")


@pytest.mark.parametrize(
    ("text", "first_column"),
    [
        ('a,b\n"1,234",1\n"5,678",2\n', [1234, 5678]),
        ("a,b\n1.234,1\n5.678,2\n", [1.234, 5.678]),
        ("a;b\n1,234;1,5\n5,678;2\n", [1.234, 5.678]),
        ("a;b\n1,234;1.5\n5,678;2\n", [1234, 5678]),
        ("a;b\n1.234;1,5\n5.678;2\n", [1234, 5678]),
        ("a;b\n1.234;1\n1.234.567;2\n", [1234, 1234567]),
        ("a;b\n1.200;1\n870;2\n", [1200, 870]),
        ("a;b\n1,234;1\n0,678;2\n", [1.234, 0.678]),
        ("a;b\n1\xa0234,5;1\n1'000;2\n", [1234.5, 1000]),
        ("\ufeffa;b\n−1,5;1\n(2);2\n3-;4\n", [-1.5, -2, -3]),
        ('a,b\n"1,23,456",1\n1e3,2\n', [123456, 1000]),
        ("height\n1,75\n1,8\n1,62\n", [1.75, 1.8, 1.62]),
        ("1,75\n2,8\n", [1, 2]),
        (",1,2\n,5,3\n", [1, 5]),
        ("a,grade\n1,good\n2,average\n", [1, 2]),
        ("a;b\n" + "7;1\n" * 500 + "2,5;1\n", [7] * 500 + [2.5]),
        ("2\n3\n4\n", [2, 3, 4]),
        ("a,b\n0.00000000000000000012,1\n1000000000.1234567,2\n", [1.2e-19, 1000000000.1234567]),
    ],
)
def test_number_formats(write_file, text, first_column):
    assert load_dataset(write_file(text)).points[:, 0].tolist() == first_column


@pytest.mark.parametrize(
    ("cell", "as_decimal", "as_thousands"), [("1,234", "1,2340", "1,234.0"), ("1.234", "1.2340", "1.234,0")]
)
def test_ambiguous_number_error_suggests_valid_fix(write_file, cell, as_decimal, as_thousands):
    text = f"a;b\n{cell};1\n{cell.replace('1', '5')};2\n"
    with pytest.raises(InputError, match=f"'{cell}' in line 2.*{as_decimal} .* {as_thousands} "):
        load_dataset(write_file(text))
    assert load_dataset(write_file(text.replace(cell, as_decimal))).points[:, 0].tolist() == [1.234, 5.234]
    assert load_dataset(write_file(text.replace(cell, as_thousands))).points[:, 0].tolist() == [1234, 5234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\na,b\n1,2\n\n3,oops\n5,6\n", "'b' contains 'oops' in line 6"),
        ("a,b\noops,2\n3,4\n5,6\n", "'a' contains 'oops' in line 2"),
        ("a,b\n1,2\n3,4\noops,6\n", "'a' contains 'oops' in line 4"),
        ("oops,2\n3,4\n5,6\n", "'oops' in line 1"),
        ("n,a\nP,oops\nQ,4\nR,6\n", "'oops' in line 2"),
        ("a\n1\noops\n2\n3\n4\n", "'oops' in line 3"),
        ("a,b\n1,2\nlow,high\n3,4\n5,6\n", "'low' in line 3"),
        ('n,a,b\n"two\nlines",1,2\nQ,3,4\nR,oops,6\n', "'oops' in line 5"),
        ("a,b\n" + ROWS * 200 + "1,oops\n", "'oops' in line 602"),
        ("a b\noops 2\n\n3 4\n5 6\n", "'oops' in line 2"),
        ("a,b\n1,2\n3,inf\n", "inf in line 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has more"),
        ("a,b\n" + ROWS * 200 + "1,2,3,4,5\n", "Line 602 has more"),
        ("34 19  8.190\n36 33 5.444 NA\n70 52  \n", "Line 1 has more"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "Line 3 has 2 of"),
        ('a,b,n\n1,2,P\n3,4,Q\n5,6,"R\n7,8,S\n', "Line 4 opens a quote"),
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        ("id,n\n1,P\n2,Q\n", "No column contains numeric features"),
    ],
)
def test_errors_report_line_number(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(text))


def test_incomplete_rows_are_dropped_and_counted(write_file):
    data = load_dataset(write_file("a,b,note\nNA,NA,\n1,2,\n?,4,x\n\n5,#DIV/0!,\n7,8,NA\n9\n"))
    assert (data.points.tolist(), data.rows.tolist(), data.input_row_count) == ([[1, 2], [7, 8]], [1, 4], 6)
    assert "Left out 4 of 6 rows because a value is missing in a, b (line 2, line 4, line 6, ...)." in format_notes(
        data
    )


def test_last_row_resembling_footer_is_kept(write_file):
    assert load_dataset(write_file("n,a,b\n" + NAMED + "S,,\n")).input_row_count == 4
    assert load_dataset(write_file("grade,a\naverage,1\ngood,2\naverage,3\n")).input_row_count == 3


def test_frame_preserves_unselected_values_verbatim(write_file):
    text = "id,zip,card,land,n,a\n" + "".join(f"{i},90210,1,FR,5,{i}.5\n" for i in range(1, 500))
    frame = load_dataset(write_file(text + "0500,02134,12345678901234567891,NA,,3\n"), "a").create_frame()
    assert frame.tail(2).to_csv(index=False, header=False).split() == [
        "499,90210,1,FR,5,499.5",
        "0500,02134,12345678901234567891,NA,,3.0",
    ]


def test_dataset_is_independent_of_file_and_copies(write_file):
    path = write_file("id,n,a,b\n01,P,1,2\n02,Q,3,4\n")
    data = load_dataset(path)
    path.unlink()
    for duplicate in (data, pickle.loads(pickle.dumps(data)), copy.deepcopy(data)):
        edited = duplicate.create_frame()
        edited.iloc[0, 1] = "changed"
        assert duplicate.create_frame().to_numpy().tolist() == [["01", "P", 1, 2], ["02", "Q", 3, 4]]
        assert (duplicate.source, duplicate.names, duplicate.points.flags.writeable) == (path, ("P", "Q"), False)


def test_new_points_from_file_are_matched_by_name(write_file):
    new = load_matching_points(
        load_dataset(write_file("a,b\n" + ROWS)), write_file("B;n;A\n1;P;2,5\n;Q;3\n", name="new.csv")
    )
    np.testing.assert_array_equal(new, [[2.5, 1], [3, np.nan]])


@pytest.mark.parametrize("columns", [None, [0, 3]])
def test_file_with_no_header_gives_same_columns_again(write_file, columns):
    path = write_file("1.5,P,7,20\n2.25,Q,9,31\n4,R,3,17\n")
    data = load_dataset(path, columns)
    np.testing.assert_array_equal(load_matching_points(data, path), data.points)


def test_workbook_with_notes_first_and_offset_table(write_workbook):
    table = [[], [None, "id", "a", "b"], [None, "001", 1.234, "20,5"], [], [None, "002", 5.678, 31]]
    data = load_dataset(write_workbook(About=[["Collected in spring"], ["Version", 2]], Data=table))
    assert data.points.tolist() == [[1.234, 20.5], [5.678, 31]]
    assert data.create_frame()["id"].tolist() == ["001", "002"]
    assert "Read the sheet 'Data'." in format_notes(data)


def test_workbook_error_reports_row_number(write_workbook):
    with pytest.raises(InputError, match="'oops' in row 4"):
        load_dataset(write_workbook(Data=[["n", "a", "b"], ["two\nlines", 1, 2], ["Q", 3, 4], ["R", 5, "oops"]]))


def test_distant_cell_is_rejected_before_grid_allocation(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ200000"] = 1, 2
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="reaches cell ZZ200000"):
        load_dataset(tmp_path / "far.xlsx")


def test_paths_that_are_not_tables(write_file, tmp_path):
    for path, message in [
        ("https://example.invalid/a.csv", "nothing is downloaded"),
        (tmp_path / "none.csv", "There is no file"),
        (tmp_path, "is not a file"),
        ("1,2\n" * 500, "cannot be read"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(path)


def test_limits(write_file, monkeypatch):
    with pytest.raises(InputError, match="4,097 columns"):
        load_dataset(write_file(("1," * 4096 + "1\n") * 3))
    monkeypatch.setattr(dataset, "MAX_POINTS", 3)
    assert load_dataset(write_file("a,b\n" + ROWS)).input_row_count == 3
    with pytest.raises(InputError, match="more than 3 rows"):
        load_dataset(write_file("a,b\n" + ROWS + "1,2\n"))
    monkeypatch.setattr(dataset, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        load_dataset(write_file(ROWS))


@pytest.mark.parametrize("separator", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("names", [("1990", "2000"), ("1850", "1860"), ("0.5", "10"), ("1", "2"), ("a", "7"), AB])
@pytest.mark.parametrize("row_names", [("North", "South", "East"), "PPQ", "123", "739", (".5", ".2", ".9")])
def test_header_one_name_short_has_row_names(write_file, separator, names, row_names):
    rows = [[f'"{name}"', *map(str, point)] for name, point in zip(row_names, POINTS, strict=True)]
    data = load_dataset(write_file("\n".join(map(separator.join, [[f'"{name}"' for name in names], *rows]))))
    assert (data.points.tolist(), data.columns, data.input_row_count) == (POINTS, names, 3)


@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        ("1850,1860\n" + NAMED, ("1850", "1860")),
        ("400 500\n1 1.5 20\n2 2.25 31\n3 4 17\n", ("400", "500")),
        ("a,b\n7,1.5,20\n3,2.25,31\n9,4,17\n", AB),
        ("country,1850,1860\n" + NAMED, ("1850", "1860")),
        ('"400","500"\n' + ROWS, ("400", "500")),
        ('"n","a","b"\n"O",7\n' + NAMED, AB),
        ('"1.5","20"\n"2.25","31"\n4,17\n', XY),
        ("O,7\n" + NAMED, ("x1", "x2")),
    ],
)
def test_numeric_headers_and_short_rows_are_distinguished(write_file, text, expected_columns):
    data = load_dataset(write_file(text))
    assert (data.points.tolist(), data.columns) == (POINTS, expected_columns)


def test_short_header_without_row_names_is_rejected(write_file):
    with pytest.raises(InputError, match="header has 2 names, but the rows have 3 values"):
        load_dataset(write_file("a,b\n0.5,1.5,20\n0.7,2.25,31\n0.1,4,17\n"))
