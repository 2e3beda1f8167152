"""Arrays, lists, dicts and frames."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.data import format_notes, load_dataset, load_matching_points

from kmeans_viz import InputError

PEOPLE = {"Name": ["Ann", "Bo", "Cy"], "Age": [30, 41, 25], " Income (k$) ": [1.5, None, 3.0]}


@pytest.mark.parametrize(
    ("data", "points", "rows"),
    [
        ([2, 3], [[2], [3]], [0, 1]),
        (range(2), [[0], [1]], [0, 1]),
        ([(1, 2), (3, None), (5, 6)], [[1, 2], [5, 6]], [0, 2]),
        ([(1, 2), None], [[1, 2]], [0]),
        (np.array([[np.nan, 1], [2, 3]], dtype=np.float32), [[2, 3]], [1]),
        (np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]]), [[3, 4]], [1]),
        (np.array([(1, 2.5)], dtype=[("a", int), ("b", float)]), [[1, 2.5]], [0]),
        ({"A": 2, "B": 3}, [[2], [3]], [0, 1]),
        (pd.Series([1, None, 3], dtype="Int64"), [[1], [3]], [0, 2]),
        (pd.DataFrame({"a": ["1", " 2.5", "n/a"], "b": [Decimal(1), 2, 3]}), [[1, 1], [2.5, 2]], [0, 1]),
        (pl.Series([1, None, 3]), [[1], [3]], [0, 2]),
        (pl.DataFrame(PEOPLE).lazy(), [[30, 1.5], [25, 3]], [0, 2]),
    ],
)
def test_points_and_their_rows(data, points, rows):
    loaded = pickle.loads(pickle.dumps(load_dataset(data)))
    assert (loaded.points.tolist(), loaded.rows.tolist()) == (points, rows)
    assert loaded.points.dtype == np.float64
    assert len(loaded.create_frame()) == loaded.input_row_count
    assert load_dataset(loaded) is loaded


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty"),
        ({}, "empty"),
        (pd.DataFrame({"a": []}), "empty"),
        (None, "not NoneType"),
        (5, "not int"),
        ([[1, 2], [3]], "row 1 has 1"),
        ([[1, [2, 3]], [4, 5]], "unevenly nested"),
        ([[1, 2], [3, "x"]], "Row 1 contains 'x'"),
        ([[1, 2], [3, np.inf]], "inf in row 1"),
        ([1e200], "at most 1e"),
        ([10**400], "Row 0"),
        ([1j], "real numbers"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ([np.nan], "Every row lacks"),
        (np.broadcast_to(0.0, (2_000_001, 2)), "2,000,000"),
        (np.broadcast_to(0.0, (2, 4_097)), "4,096"),
        (np.broadcast_to(0.0, (200_000, 600)), "100,000,000"),
        (pd.DataFrame({"a": [1, "x", 3]}, index=list("PQR")), r"'x' in row 1 \(index Q\)"),
    ],
)
def test_invalid_data_is_rejected(data, message):
    with pytest.raises(InputError, match=message):
        load_dataset(data)


def test_arrays_do_not_import_pandas():
    code = "import sys, kmeans_viz.data.loading as m; m.load_dataset({'A': (1, 2)}); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_input_is_copied():
    array = np.ones((2, 2))
    frame = pd.DataFrame(array, copy=False)
    loaded = [load_dataset(array), load_dataset(frame)]
    array[0, 0] = 9
    for data in loaded:
        assert data.points[0, 0] == data.create_frame().iloc[0, 0] == 1
        assert not data.points.flags.writeable
        assert (data.columns, data.has_column_names) == (("x", "y"), False)


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_notes_report_selected_and_excluded_data(library):
    data = load_dataset(library.DataFrame(PEOPLE))
    assert data.names == ("Ann", "Cy")
    assert format_notes(data) == (
        "Columns used: Age, Income (k$).",
        "Columns left out: Name (names the points).",
        "Left out 1 of 3 rows because a value is missing in Income (k$) (row 1).",
    )


def test_index_or_dict_names_points():
    frame = pd.DataFrame(PEOPLE).set_index("Name")
    assert load_dataset(frame).names == ("Ann", "Cy")
    pd.testing.assert_frame_equal(load_dataset(frame).create_frame(), frame)
    assert load_dataset(pd.DataFrame({"day": ["1 May", "2 May"], "town": ["P", "Q"], "a": [1, 5]})).names == (
        "P",
        "Q",
    )
    assert load_dataset({"A": (1, 2), "B": (None, 1), 3: (4, 5)}).names == ("A", "3")


@pytest.mark.parametrize("columns", [["income (K$)", " AGE"], [2, 1], ["2", "1"], (-1, "Age"), np.array([2, 1])])
def test_columns_by_name_or_position(columns):
    assert load_dataset(pd.DataFrame(PEOPLE), columns).points.tolist() == [[1.5, 30], [3, 25]]


def test_column_name_takes_precedence_over_index():
    assert load_dataset(pd.DataFrame({"1": [5], "0": [6]}), "0").points.tolist() == [[6]]
    assert load_dataset(np.arange(6).reshape(2, 3), [2, 0]).points.tolist() == [[2, 0], [5, 3]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("Height", "no column 'Height'. The columns are 'Name', 'Age'"),
        (3, "no column 3"),
        ([], "empty"),
        (["Age", "age"], "more than once"),
        (1.5, "names or positions"),
        (np.array(1), "names or positions"),
        ("Name", "'Ann' in row 0"),
    ],
)
def test_invalid_columns_are_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        load_dataset(pd.DataFrame(PEOPLE), columns)


@pytest.mark.parametrize(
    ("name", "values", "others", "is_used"),
    [
        ("CustomerID", [7, 3, 3], 1, False),
        ("CUST_ID", [7, 3, 9], 1, False),
        ("Subject", [1, 2, 3], 2, False),
        ("Unnamed: 0", [5, 0, 2], 1, False),
        ("whatever", range(1, 31), 2, False),
        ("x", range(1, 31), 2, True),
        ("hours", range(1, 31), 1, True),
        ("weight", [1, 2, 3, 4], 2, True),
        ("age", range(18, 60), 2, True),
        ("acid", [1, 2, 3], 2, True),
        ("index", [0.2, 0.5, 0.9], 2, True),
        ("Atomic number", [8, 8, 6], 2, True),
        ("rare", [1, None, None, None], 2, False),
    ],
)
def test_ids_are_distinguished_from_features(name, values, others, is_used):
    frame = pd.DataFrame(np.random.default_rng(0).random((len(values), others)), columns=["a", "b"][:others])
    frame.insert(0, name, list(values))
    assert (name in load_dataset(frame).columns) == is_used
    assert load_dataset(frame, name).columns == (name,)


def test_only_numeric_dtypes_are_selected_by_default():
    frame = pd.DataFrame({"a": [1.5, 2], "flag": [True, False], "kind": pd.Categorical([1, 2]), "z": [1j, 2]})
    frame["when"] = pd.to_datetime(["2024-01-01", "2024-01-02"])
    assert load_dataset(frame).columns == ("a",)
    assert load_dataset(frame, ["flag", "kind"]).points.tolist() == [[1, 1], [0, 2]]
    with pytest.raises(InputError, match="'when' contains"):
        load_dataset(frame, "when")


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([50, 2], [[50, 2]]),
        ([[50, 2], [None, 1]], [[50, 2], [np.nan, 1]]),
        ({"Di": (50, 2)}, [[50, 2]]),
        ({"income (k$)": 2, "age": 50}, [[50, 2]]),
        (pd.DataFrame(PEOPLE).iloc[0, ::-1], [[30, 1.5]]),
        (pd.DataFrame(PEOPLE).iloc[:2, ::-1], [[30, 1.5], [41, np.nan]]),
        (pd.DataFrame([[50, 2]]), [[50, 2]]),
        (pl.DataFrame({"Income (k$)": [None], "Age": [50]}), [[50, np.nan]]),
    ],
)
def test_new_points(new, expected):
    np.testing.assert_array_equal(load_matching_points(load_dataset(pd.DataFrame(PEOPLE)), new), expected)


def test_new_points_of_wrong_shape():
    assert load_matching_points(load_dataset([1, 2, 3]), [4, 5]).tolist() == [[4], [5]]
    with pytest.raises(InputError, match=r"needs 2 values \(x, y\), but these have 3"):
        load_matching_points(load_dataset([[1, 2]]), [1, 2, 3])
    with pytest.raises(InputError, match="no column 'Income"):
        load_matching_points(load_dataset(pd.DataFrame(PEOPLE)), pd.DataFrame({"Age": [1], "Height": [2]}))
