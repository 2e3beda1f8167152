"""Ambiguous input gives the correct points, or an error or note that states the ambiguity."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_blobs
from support.data import format_notes, load_dataset

import kmeans_viz as kv
from kmeans_viz import InputError

POINTS = [[2, 10], [2, 5], [8, 4]]
NAMES = ("A1", "A2", "A3")


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, columns=None):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return load_dataset(tmp_path / "table.csv", columns)

    return load_text


@pytest.mark.parametrize("preamble", ["", "name,point\n", "Exercise 3\n\n"])
@pytest.mark.parametrize(
    "form",
    [
        'A{},"({},{})"\n',
        'A{},"({}, {})"\n',
        "A{} ({}, {})\n",
        "A{}({},{}), ",
        "A{} = ({}; {},0)\n",
        "A{}\t[{}, {}]\n",
        "A{};({},{})\n",
        "({1},{2})\n",
        "({1}, {2}),\n",
        "A{}\uff08{}\uff0c{}\uff09\n",
    ],
)
def test_points_in_brackets(load_text, preamble, form):
    data = load_text(preamble + "".join(form.format(i, *point) for i, point in enumerate(POINTS, 1)))
    assert (data.points.tolist(), data.names) == (POINTS, NAMES if "A" in form else None)


def test_points_in_brackets_with_signs_or_numbered_or_in_workbook(load_text, tmp_path):
    assert load_text("1. (−1.5, .5, 3)\n2. (2, -4, 1e3)\n").points.tolist() == [[-1.5, 0.5, 3], [2, -4, 1000]]
    book = openpyxl.Workbook()
    for name, (x, y) in zip(NAMES, POINTS, strict=True):
        book.active.append([name, f"({x},{y})"])
    book.save(tmp_path / "book.xlsx")
    assert load_dataset(tmp_path / "book.xlsx").points.tolist() == POINTS


def test_points_in_sentence(load_text):
    data = load_text("Points: A1=(2,10), A2=(2,5) and A3=(8,4).")
    assert (data.points.tolist(), data.names) == (POINTS, NAMES)


def test_accounting_parentheses_are_negative(load_text):
    assert load_text('n,profit\nP,"(1,234)"\nQ,"(2,500)"\nR,870\n').points.tolist() == [[-1234], [-2500], [870]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A (2, 10)\nB (2, 5)\nC (8, 4\n", "Line 3.* is not a point"),
        ("A (2, 10\nB (2, 5)\nC (8, 4)\n", "Line 1.* is not a point"),
        ("A (2, 10)\nB (2, 5, 1)\n", r"Line 2 has \(2, 5, 1\)"),
        ('n,at,mass\nP,"(2,10)",3\nQ,"(2,5)",4\n', "column of its own"),
        ('n,at,kind\nP,"(2, 10)",a\nQ,"(2, 5)",b\n', "column of its own"),
        ("weight\n84,63\n52,58\n", "one number or several"),
        ("data\n658 105\n312 440\n", "one number or several"),
        ("data\n658,105,200\n312,440,310\n", "one number or several"),
    ],
)
def test_ambiguous_input_is_rejected(load_text, text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_frame_of_points_in_brackets_is_rejected():
    with pytest.raises(InputError, match="column of its own"):
        load_dataset(pd.DataFrame({"at": ["(2,10)", "(2,5)"]}))


@pytest.mark.parametrize("preamble", ["My own data\n\n", "# comment\n", "Points:\n", "x{}y\n", "Title\n\n# more\n"])
@pytest.mark.parametrize("separator", ", ")
def test_title_does_not_merge_pairs(load_text, preamble, separator):
    data = load_text(f"{preamble}658{{0}}105\n312{{0}}440\n120{{0}}999\n".replace("{}", "{0}").format(separator))
    assert data.points.tolist() == [[658, 105], [312, 440], [120, 999]]


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("data\n84,63\n52,58\n7,-3\n", [[84, 63], [52, 58], [7, -3]]),
        ("data\n658 105\n312 440\n70 31\n", [[658, 105], [312, 440], [70, 31]]),
        ("```csv\n84,63\n52,58\n```\n", [[84, 63], [52, 58]]),
        ("sep=,\nweight\n1.5\n2.5\n", [[1.5], [2.5]]),
        ("weight\n84,63\n52,05\n", [[84.63], [52.05]]),
        ("weight\n84,63\n52,5\n70\n", [[84.63], [52.5], [70]]),
        ("weight\n84.63\n52,58\n61,25\n", [[84.63], [52.58], [61.25]]),
        ("Annual income\n12 500\n34 000\n", [[12500], [34000]]),
    ],
)
def test_one_line_disambiguates_pairs_and_numbers(load_text, text, points):
    assert load_text(text).points.tolist() == points


@pytest.mark.parametrize(("low", "width"), [(40, 2), (40, 3), (0, 4), (0, 9)])
def test_default_pandas_header_above_integers(load_text, low, width):
    points = np.random.default_rng(0).integers(low, 100, (30, width))
    assert np.array_equal(load_text(pd.DataFrame(points).to_csv(index=False)).points, points)


@pytest.mark.parametrize(
    "text",
    [
        "Student,1,2,3\nAnn,3,1,2\nBo,2,5,4\n",
        "Student,1,2,3\n1,3,1,2\n2,2,5,4\n",
        "0,1,2,cluster,distance\n3,1,2,0,0\n2,5,4,1,0\n",
    ],
)
def test_numbered_columns_beside_named_ones(load_text, text):
    assert load_text(text).points.tolist() == [[3, 1, 2], [2, 5, 4]]


@pytest.mark.parametrize("text", ["0,1\n2,3\n1,0\n", "A,1,2,3\nB,3,1,2\nC,2,5,4\n", "0,1,2,3\n4,5,6,7\n8,9,10,11\n"])
def test_first_line_that_may_be_header_is_noted(load_text, text):
    data = load_text(text)
    assert len(data.points) == 3
    assert any(note.startswith("Read line 1,") for note in format_notes(data))


def test_class_labels_are_excluded():
    iris = load_iris(as_frame=True)
    data = load_dataset(iris.frame)
    assert np.array_equal(data.points, iris.data)
    assert "Columns left out: target (class labels)." in format_notes(data)
    assert load_dataset(iris.frame, "target").columns == ("target",)


@pytest.mark.parametrize("cluster_names", [None, ["P", "Q", "R"]])
@pytest.mark.parametrize("second", ["b", "distance"])
def test_labeled_csv_round_trips(tmp_path, cluster_names, second):
    run = kv.kmeans(pd.DataFrame(POINTS, columns=["a", second]), 3)
    run.save(tmp_path / "out.csv", cluster_names=cluster_names)
    data = load_dataset(tmp_path / "out.csv")
    assert data.points.tolist() == POINTS
    assert "results of an earlier clustering" in format_notes(data)[1]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Hours on phone", [3, 5, 2], None),
        ("Mobile phone", [1, 2, 1], None),
        ("Sales to date", [45306, 45310, 52000], None),
        ("Date palm yield", [45306, 45310, 52000], None),
        ("Lines of code", [120, 450, 900], None),
        ("Reynolds number", [1200, 2300, 4000], None),
        ("Voters without ID", [12, 40, 7], None),
        ("SL", [49, 51, 63], None),
        ("Students per class", [20, 25, 20], None),
        ("Target", [100, 250, 100], None),
        ("distance", [1.5, 2, 7], None),
        ("Phone", [5550101, 5550177, 5550123], "id or row number"),
        ("Zip", [90210, 2134, 90210], "id or row number"),
        ("Invoice number", [1200, 2300, 4000], "id or row number"),
        ("Date of birth", [19990131, 20010704, 19871212], "dates"),
        ("OrderDate", [45306, 45310, 45400], "dates"),
        ("Check-in date", [45306, 45310, 45400], "dates"),
        ("ship_to_id", [7, 7, 3], "id or row number"),
        ("Class", [2, 4, 2], "class labels"),
        ("true_label", [-1, 1, 1], "class labels"),
    ],
)
def test_column_exclusion_reason(name, values, reason):
    data = load_dataset(pd.DataFrame({name: values, "a": [1.5, 7, 2]}))
    assert format_notes(data)[1:] == ((f"Columns left out: {name} ({reason}).",) if reason else ())


def test_votes_against_are_not_row_numbers():
    assert load_dataset(pd.DataFrame({"Yes": [40, 30, 5], "No": [10, 20, 45]})).columns == ("Yes", "No")


@pytest.mark.parametrize(
    "data", [make_blobs(random_state=0), make_blobs(2, return_centers=True), load_iris(return_X_y=True, as_frame=True)]
)
def test_x_and_y_together_are_rejected(data):
    with pytest.raises(InputError, match="Pass X alone"):
        load_dataset(data)


@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        ("n,a,b\nP,2,1\nQ,4,5\nR,6,3\n,12,9\n", 3, "Left out line 5, which holds the totals"),
        ("id,a,b\n1,2,1\n2,4,5\n3,6,3\n,12,9\n", 3, "Left out line 5, which holds the totals"),
        ("a,b\n20,1\n40,5\n60,3\n10,1\n20,2\n150,12\n", 5, "Left out line 7, which holds the totals"),
        ("a,b\n2.5,1\n4,5\n6,3\n1,1\n2,2\n15.5,12\n", 5, "Left out line 7, which holds the totals"),
        ("a,b\n2,1\n4,5\n6,3\n1,1\n2,2\n15,12\n", 6, "Read line 7 as a point"),
        ("n,a,b,c\nP,2,1,0\nQ,-14,5,0\nR,6,3,0\n,-6,9,0\n", 3, "Left out line 5"),
        ("n,a,b\nP,2,1\nQ,4,5\nR,6,3\n,4,3\n", 3, "Left out line 5"),
        ("a,b\n1,1\n2,2\n4,4\n5,5\n3,3\n3,3\n", 6, "Columns used"),
        ("a,b\n2,1\n4,5\n6,3\n12,9\n", 4, "Read line 5 as a point"),
        ("n,a,b\nP,2,1\nQ,4,5\nR,6,3\n,12,8\n", 4, "Columns left out"),
    ],
)
def test_unlabeled_totals(load_text, text, count, note):
    data = load_text(text)
    assert len(data.points) == count
    assert format_notes(data)[-1].startswith(note)


def test_names_are_kept_with_totals_row(load_text):
    assert load_text("n,a,b\nP,2,1\nQ,4,5\nR,6,3\n,12,9\n").names == ("P", "Q", "R")


def test_range_that_would_underflow_is_rejected():
    tiny = [1e-170, 2e-170, 9e-170, 8e-170]
    for data in (tiny, [(1, value) for value in tiny], pd.Series(tiny)):
        with pytest.raises(InputError, match="differ by at most 8e-170"):
            load_dataset(data)
    assert load_dataset([0, 0]).points.tolist() == [[0], [0]]
    assert sorted(kv.kmeans([value * 1e80 for value in tiny], 2).centroids.ravel() * 1e90) == pytest.approx([1.5, 8.5])


def test_coincidental_small_integer_sums_are_kept(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n1,1\n2,1\n2,2\n3,2\n9,8\n")
    assert load_dataset(tmp_path / "x.csv").points[-1].tolist() == [9, 8]
