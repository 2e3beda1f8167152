"""The input rows with their clusters."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.data import load_dataset

from kmeans_viz.data.dataset import create_labeled_frame, encode_csv


def round_trip_csv(frame):
    return list(csv.reader(io.StringIO(encode_csv(frame).decode("utf-8-sig"), newline="")))


def test_rows_stay_aligned_and_keep_their_names():
    frame = create_labeled_frame(load_dataset({"Zoë": (1, -2), "Bo": (None, 1)}), [0, -1], [0.5, np.nan])
    assert round_trip_csv(frame) == [
        ["name", "x", "y", "cluster", "distance"],
        ["Zoë", "1.0", "-2.0", "0", "0.5"],
        ["Bo", "", "1.0", "-1", ""],
    ]
    assert encode_csv(frame).startswith(b"\xef\xbb\xbf")


def test_input_columns_are_never_overwritten():
    original = pd.DataFrame({"Distance": [7, 8], "cluster_2": [5, 6]}, index=[4, 4])
    frame = create_labeled_frame(load_dataset(original), [1, 0], [0.5, 0.25])
    assert round_trip_csv(frame)[:2] == [
        ["index", "Distance", "cluster_2", "cluster_3", "distance_3"],
        ["4", "7", "5", "1", "0.5"],
    ]
    assert original.shape == (2, 2)


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@A1", " =1", "\t1", "\r=1", "-cmd|x", "-1\n+A1"])
def test_formulas_are_escaped_in_cells_index_and_header(text):
    frame = pd.DataFrame({text: [text], "kind": pd.Categorical([text])}, index=pd.Index([text], name=text))
    assert round_trip_csv(frame) == [[f"'{text}", f"'{text}", "kind"], [f"'{text}"] * 3]


@pytest.mark.parametrize("cell", [-3, -1e-9, "-3.5", "-1,5", "-", "a=b", "0001"])
def test_numbers_and_plain_text_are_untouched(cell):
    assert round_trip_csv(pd.DataFrame({"a": [cell, "text"]}))[1] == [str(cell)]


def test_formulas_are_escaped_in_arrow_columns():
    for kind in (pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())):
        frame = pd.DataFrame({"a": pd.Series(["=1+1", None], dtype=pd.ArrowDtype(kind)), "b": [1, 2]})
        assert round_trip_csv(frame)[1:] == [["'=1+1", "1"], ["", "2"]]
    assert load_dataset(pd.DataFrame({"a": pd.Series(["1", "2.5"], dtype=pd.ArrowDtype(pa.string()))})).points[1] == 2.5


def test_formulas_are_escaped_in_unicode_dtype_column():
    """Arrow string dtypes have kind "U". This test does not need pyarrow."""

    class Unicode(pd.CategoricalDtype):
        kind = "U"

    frame = pd.DataFrame({"a": pd.Categorical(["=1+1"])})
    frame["a"].dtype.__class__ = Unicode
    assert frame["a"].dtype.kind == "U"
    assert round_trip_csv(frame)[1] == ["'=1+1"]


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("id;n;a;b\n01;P, Q;1,5;1.200,5\n02;R;3;4\n", "01;P, Q;1,5;1200,5;0;0,25"),
        ("a;b\n1;2\n3;4\n", "1;2;0;0,25"),
        ("a;b\n1.5;2\n3;4\n", "1.5;2;0;0.25"),
        ("a\tb\n1,5\t2\n3\t4\n", "1,5;2;0;0,25"),
        ("a\tb\n1.5\t2\n3\t4\n", "1.5,2,0,0.25"),
        ('a,b\n"1,5",2\n3,4\n', '"1,5",2,0,"0,25"'),
        ("a\n1,5\n3\n", "1,5;0;0,25"),
        ("a\n1\n3\n", "1,0,0.25"),
        ("a\n1.5\n3\n", "1.5,0,0.25"),
    ],
)
def test_csv_is_saved_in_input_dialect(tmp_path, text, first_row):
    (tmp_path / "in.csv").write_text(text)
    data = load_dataset(tmp_path / "in.csv")
    content = encode_csv(create_labeled_frame(data, [0, 1], [0.25, 0]), data.csv_dialect)
    assert content.decode().splitlines()[1] == first_row
    (tmp_path / "out.csv").write_bytes(content)
    assert load_dataset(tmp_path / "out.csv").points.tolist() == data.points.tolist()
