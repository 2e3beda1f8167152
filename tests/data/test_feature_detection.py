"""Real rows and columns are kept, and totals, ids, codes and classes are not."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.data import format_report, load_dataset

import kmeans_viz as kv
from kmeans_viz import InputError
from kmeans_viz.i18n.translator import MessageCatalog, Translator


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, columns=None):
        (tmp_path / "table.csv").write_text(text.replace(" / ", "\n") + "\n", "utf-8")
        return load_dataset(tmp_path / "table.csv", columns)

    return load_text


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("names", [{}, {"n": [*"PQRST", None]}])
def test_unlabeled_last_row_of_frame_is_kept(library, names):
    data = load_dataset(library.DataFrame({**names, "a": [1, 1, 2, 2, 3, 9], "b": [2, 1, 1, 2, 2, 8]}))
    assert data.points[-1].tolist() == [9, 8]
    assert "total" not in format_report(data)


@pytest.mark.parametrize("name", ["Total", "TOTAL", "Average", "Sum", "Mean", "Gesamt"])
def test_row_with_total_label_but_other_values_is_kept(load_text, name):
    data = load_text(f"name,a,b / Shell,1,2 / BP,2,3 / Exxon,8,9 / {name},7,7")
    assert (data.names[-1], data.points[-1].tolist()) == (name, [7, 7])
    assert "Read line 5 as a point" in format_report(data)


@pytest.mark.parametrize(
    "footer",
    ["Total,11,14", "Total,11,", "Total,11,4.5", "Total,,", "Mean,3.7,4.7", "Sum,11,14 / Mean,3.67,4.67 /  / By us"],
)
def test_labeled_sums_or_means_are_excluded(load_text, footer):
    data = load_text(f"name,a,b / Shell,1,2 / BP,2,3 / Exxon,8,9 / {footer}")
    assert (data.names, data.input_row_count, len(data.create_frame())) == (("Shell", "BP", "Exxon"), 3, 3)
    assert "Left out line 5, which holds the totals" in format_report(data)


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("a,b,grade / 4,6,high / 0,3,low / 4,0,average", [[4, 6], [0, 3], [4, 0]]),
        ("grade,a / low,1 / high,2 / average,3", [[1], [2], [3]]),
        ("# my data / n,a / P,1 / Q,2", [[1], [2]]),
        ("My data / n;a / P;1 / Q;2", [[1], [2]]),
        ("a / 1 / 5 /  / Source: a survey", [[1], [5]]),
        ("My data / 49 8 6 / 5 13 4", [[49, 8, 6], [5, 13, 4]]),
        ("3 rows of data / Taken by us / 49 8 6 5 / 5 13 4 2", [[49, 8, 6, 5], [5, 13, 4, 2]]),
        ("My data / a / cm / 1,5 / 2,05", [[1.5], [2.05]]),
        ("Name: Ann,Date: today / n,a / P,1 / Q,2", [[1], [2]]),
        ("a,b,2020 / 1,2,3 / 4,5,6", [[1, 2, 3], [4, 5, 6]]),
        ("P,2011,2014 / Q,1950,1974 / R,1989,2011", [[2011, 2014], [1950, 1974], [1989, 2011]]),
        ("P,2000,2000 / Q,150,900 / R,300,20", [[2000, 2000], [150, 900], [300, 20]]),
        ("Table 5 / Chair 3 / Sofa 9", [[5], [3], [9]]),
    ],
)
def test_surrounding_text_drops_no_points(load_text, text, points):
    assert load_text(text).points.tolist() == points


@pytest.mark.parametrize("title", ["Exercise 3", "Exercise 3 / ", " / Aufgabe 2.1:", "Exercise 3 / name value"])
@pytest.mark.parametrize("separator", [" ", "   ", "\t"])
def test_numbered_title_is_skipped(load_text, title, separator):
    data = load_text(" / ".join([title.replace("e v", f"e{separator}v"), *map(separator.join, ["A2", "B4", "C9"])]))
    assert (data.names, data.points.tolist()) == (("A", "B", "C"), [[2], [4], [9]])
    assert "Lines skipped above the data: 1" in format_report(data)


def test_point_named_total_above_totals_is_kept(load_text):
    assert load_text("n,a,b / Shell,1,2 / BP,2,3 / Total,7,7 / Sum,10,12").names == ("Shell", "BP", "Total")


@pytest.mark.parametrize(
    "text",
    [
        "0,1 / 2.5,1.5 / 4.5,3.2 / 5.1,4.7",
        "0,1,2 / 2.5,1.5,0.3 / 4.5,3.2,7.7 / 5.1,4.7,1.2",
        "1,2,3,4 / 2.5,1.5,0.3,9.1 / 4.5,3.2,7.7,0.2",
        "10,20,30,40 / 2.5,1.5,0.3,9.1 / 4.5,3.2,7.7,0.2",
        "0,1 / 40,50 / 41,52 / 42,51 / 60,70 / 61,71 / 62,70",
        "0,1" + " / 2.5,1.5 / 4,3 / 5.1,4.7" * 9,
        "1950,2010 / 1500,2300 / 1200,1800",
    ],
)
def test_first_point_is_not_read_as_header(load_text, text):
    assert load_text(text).points.tolist() == [[float(cell) for cell in row.split(",")] for row in text.split(" / ")]


def test_numeric_header_is_reported(load_text):
    data = load_text(pd.DataFrame(np.random.default_rng(0).random((30, 2))).to_csv(index=False))
    assert len(data.points) == 30
    assert "Read line 1, '0,1', as a header" in format_report(data)


def test_long_ids_with_no_header(load_text):
    rows = "5550001700,70,28 / 5550004100,52,25 / 5550001100,180,9 / 5550004300,175,12 / 5550001900,55,22"
    data = load_text(rows + " / 5550004500,185,8")
    labels = kv.kmeans(data, 2, n_init=5).labels
    assert (labels == labels[0]).tolist() == [True, True, False, False, True, False]
    assert data.ids[0] == 5550001700


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Sample Number,len,mass / 1,39,37 / 2,40,38 / 3,41,32 / 1,50,50 / 2,51,55 / 3,49,52", "len mass"),
        ("len,Patient No.,mass / 39,7,37 / 40,7,38 / 41,3,32", "len mass"),
        ("CODE_DEPT;NOM;a;b / 01;P;3.9;5.9 / 02;Q;10.6;12 / 2A;R;9;9.2 / 04;S;7;8 / 05;T;6;7 / 06;U;8;8", "a b"),
        ("dep;a;b / 01;3.9;5.9 / 02;10.6;12 / 2A;9;9.2 / 04;7;8 / 05;6;7", "a b"),
        ("InvoiceNo,StockCode,a / 536365,85123A,6 / C536379,71053,8 / 536365,22752,2 / 536366,22633,6", "a"),
        ("Area code,a,b / 415,1,2 / 408,3,4 / 415,9,9", "a b"),
        ("No,a,b / 3,1,2 / 1,3,4 / 2,9,9", "a b"),
        ("Code coverage,b / 80,2 / 55,4 / 91,9", "Code coverage b"),
        ("5.1,3.5,1 / 4.9,3,1 / 7,3.2,2 / 6.4,3.2,2 / 6.3,3.3,3 / 5.8,2.7,3", "x0 x1"),
        ("1,5.1,3.5 / 1,4.9,3 / 2,7,3.2 / 2,6.4,3.2", "x1 x2"),
        ("70 28 2 / 52 25 2 / 180 9 0 / 175 12 0 / 90 9 1 / 95 8 1", "x0 x1"),
        ("5.1,1 / 4.9,1 / 7,2 / 6.4,2", "x y"),
        ("1,2,1 / 2,1,1 / 8,8,2 / 9,9,2", "x0 x1 x2"),
        ("5.1,3.5,1 / 4.9,3,2 / 7,3.2,1 / 6.4,3.2,2", "x0 x1 x2"),
        ("a,b,rooms / 5.1,3.5,1 / 4.9,3,1 / 7,3.2,2 / 6.4,3.2,2", "a b rooms"),
        ("448251,5411932 / 448900,5412400 / 451000,5409000", "x y"),
        ("38000000,77,41 / 5400000,83,39 / 126000000,84,48", "x0 x1 x2"),
        ("250000,3,2 / 310000,4,1 / 199000,2,2", "x0 x1 x2"),
    ],
)
def test_default_column_selection(load_text, text, columns):
    assert " ".join(load_text(text).columns) == columns


def test_unnamed_class_column_is_reported_and_selectable(load_text):
    text = "5.1,3.5,1 / 4.9,3,1 / 7,3.2,2 / 6.4,3.2,2"
    assert "Columns left out: x2 (class labels)." in format_report(load_text(text))
    assert load_text(text, [0, 2]).points[:, 1].tolist() == [1, 1, 2, 2]


def test_typo_in_feature_column_is_not_read_as_code(load_text):
    with pytest.raises(InputError, match="'1O' in line 3"):
        load_text("a,b / 10,1 / 1O,2 / 0.5,3 / 0,4")


def test_dummy_columns_are_excluded_as_boolean(load_text):
    frame = pd.get_dummies(pd.DataFrame({"a": [1.5, 2, 7], "sex": ["f", "m", "f"]}))
    for load in (
        lambda columns: load_dataset(frame, columns),
        lambda columns: load_text(frame.to_csv(index=False), columns),
    ):
        assert "sex_f, sex_m (true or false; name them in columns" in format_report(load(None))
        assert load(["a", "sex_m"]).points.tolist() == [[1.5, 0], [2, 1], [7, 0]]
        assert len(load(None).create_frame()) == 3


@pytest.mark.parametrize("columns", [None, ["a"]])
def test_ids_come_from_id_column_or_named_index(load_text, columns):
    assert load_text("No,a,b / 1,1,2 / 2,,4 / 3,9,9 / 4,1,1 / Total,11,16", columns).ids.tolist() == [1, 3, 4]
    assert load_text("a,b,id / 1,2,17 / 3,4,5", columns).ids.tolist() == [17, 5]
    assert load_dataset(pd.DataFrame({"No": [4, 2], "a": [1, 5]}).set_index("No"), columns).ids.tolist() == [4, 2]
    for text in ("id,a / 7,1 / 7,2", "id,a / 7,1 / ,2 / 8,5", "id,n,a / 1,P,5 / 2,Q,6", "a,b / 1,5 / 2,6"):
        assert load_text(text, columns).ids is None


def test_notes_are_translated_when_displayed(load_text):
    data = pickle.loads(pickle.dumps(load_text("id,a{b}" + " / 1,2" * 1500 + " / 1,NA")))
    message = "Left out {count} of {total} rows because a value is missing in {columns} ({places})."
    messages = {message: ("{count}/{total} {columns} {places}",), "line {number}": ("Zeile {number}",)}
    translator = Translator(MessageCatalog(messages=messages, decimal_mark=",", group_mark="."))
    assert data.format_notes(translator)[-1] == "1/1.501 a{b} Zeile 1502"
