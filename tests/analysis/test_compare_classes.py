import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from support.display_lists import get_marks, get_panel, get_texts, render_step, sort_rows

import kmeans_viz as kv
from kmeans_viz.cli import main

CSV = "x,y,kind,sign\n0,0,a,1\n0,1,a,1\n1,0,b,-1\n9,9,b,-1\n9,8,b,-1\n8,9,NA,-1\n,3,a,1\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "kinds.csv").write_text(CSV)
    return tmp_path / "kinds.csv"


def test_report_works_out_textbook_table():
    run = kv.kmeans([0, 1, 10, 11, 12, 13, 20, 21, 22, 23], init=[0, 10, 20])
    scores = run.compare_classes(list("uvuvvwwwww"))
    assert scores.contingency.to_numpy().tolist() == [[1, 1, 0], [1, 2, 1], [0, 0, 4]]
    assert (scores.adjusted_rand_index, scores.purity) == pytest.approx((0.312573, 0.7), abs=1e-6)
    assert "(1 + 2 + 4) / 10 = 0.700" in repr(scores)
    assert "45 in all, 13 in the same cluster, 14 in the same class, and 7 in both" in repr(scores)
    assert "(7 − 4.04444) / ((13 + 14) / 2 − 4.04444) = 0.313" in repr(scores)


@pytest.mark.parametrize(("k", "class_count"), [(1, 1), (1, 3), (3, 1), (2, 5), (5, 2), (4, 4), (12, 30)])
def test_scores_table_and_rings_match_labels(k, class_count):
    rng = np.random.default_rng(k)
    points, classes = rng.random((60, 2)), rng.integers(-1, class_count - 1, 60)
    run = kv.kmeans(points, k)
    scores = run.compare_classes(classes)
    assert scores.adjusted_rand_index == pytest.approx(adjusted_rand_score(classes, run.labels))
    assert scores.normalized_mutual_information == pytest.approx(normalized_mutual_info_score(classes, run.labels))
    table, expected = scores.contingency, pd.crosstab(run.labels, classes)
    assert np.array_equal(table, expected.loc[table.index, table.columns]) and table.shape == expected.shape
    assert scores.purity == expected.max(axis=1).sum() / 60

    matches = dict(zip(table.index, table.columns, strict=False))
    is_mismatched = np.array([matches.get(label) != value for label, value in zip(run.labels, classes, strict=True)])
    display = render_step(scores, 0)
    rings = [*mark.xy for mark in get_marks(display, "switches")]
    assert len(rings) == is_mismatched.sum()
    assert not rings or np.array_equal(sort_rows(rings), sort_rows(points[is_mismatched]))
    assert f"for {np.trace(table)} of 60 points" in get_texts(display, "headline")[0]
    if k < 12:
        counts = [mark.text for mark in get_panel(display, "contingency").layers[1].marks if hasattr(mark, "text")]
        assert counts == list(map(str, table.to_numpy().ravel()))


def test_matches_lie_on_diagonal():
    table = kv.kmeans([0, 1, 10, 20, 21, 22], init=[0, 10, 20]).compare_classes(list("zzaaaa")).contingency
    assert (table.index.tolist(), table.columns.tolist()) == ([0, 2, 1], ["z", "a"])


def test_dropped_rows_and_missing_classes_are_counted(path):
    scores = kv.kmeans(path, 2, columns=["x", "y"], init=kv.Rows(0, 3)).compare_classes("kind")
    assert scores.contingency.to_dict() == {"a": {0: 2, 1: 0}, "b": {0: 1, 1: 2}}
    for text in (repr(scores), " ".join(get_texts(render_step(scores, 0)))):
        assert "1 row was left out" in text and "1 point has no class" in text
    assert "also clustered" in repr(kv.kmeans(path, 2, columns=["x", "sign"]).compare_classes("sign"))


def test_noise_is_last_row_and_is_scored():
    run, classes = kv.dbscan([50, 0, 1, 2, 10, 11, 12, 30], 1, 2), list("aaaabbbb")
    scores = run.compare_classes(classes)
    assert scores.contingency.index.tolist() == [0, 1, -1] and "2 noise points" in repr(scores) and scores.plot()
    assert scores.adjusted_rand_index == pytest.approx(adjusted_rand_score(classes, run.labels))


def test_classes_may_be_named_index():
    frame = pd.DataFrame({"x": [0, 1, 8, 9]}, pd.Index(list("aabb"), name="kind"))
    assert kv.agglomerative(frame, 2).compare_classes("kind").adjusted_rand_index == 1


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("colour", "columns are 'x', 'y', 'kind'"),
        ([1, 2], "each of the 7 rows"),
        (None, "NoneType"),
        ([None] * 7, "not 0"),
    ],
)
def test_invalid_classes_are_rejected(path, classes, cause):
    with pytest.raises(kv.InputError, match=cause):
        kv.kmeans(path, 2).compare_classes(classes)


def test_compare_takes_column_name(path):
    comparison = kv.compare(kv.kmeans(path, 2, columns=["x", "y"]), "sign")
    assert comparison.titles[1] == "sign" and "83%" in repr(comparison) and "noise" not in repr(comparison)


def test_command_scores_classes_without_clustering_them(path, capsys):
    assert (
        main([str(path), "-k", "2", "--start-rows", "0", "3", "--classes", "sign", "-o", str(path.with_suffix(".svg"))])
        == 0
    )
    output = capsys.readouterr().out
    assert "2 columns" in output and "(2 + 3) / 6" in output
    assert "Clusters match classes for 5 of 6 points" in path.with_suffix(".svg").read_text()
    assert main([str(path), "-k", "1..3", "--classes", "sign"]) == 2


def test_command_chooses_k_for_mixture(tmp_path, capsys):
    arguments = ["-n", "80", "-k", "1..2", "--algorithm", "gaussian-mixture", "--covariance", "spherical"]
    assert main([*arguments, "-o", str(tmp_path / "bic.png")]) == 0
    assert "The BIC is lowest" in capsys.readouterr().out


def test_spaces_around_a_class_are_ignored(path):
    path.write_text("x,y,kind\n1,2,a\n2,2,a \n9,9,b\n8,9,NA \n")
    assert kv.kmeans(path, init=[[1, 2], [9, 9]]).compare_classes("kind").contingency.to_dict("list") == {
        "a": [2, 0],
        "b": [0, 1],
    }


@pytest.mark.parametrize("convert", [dict, pd.Series])
def test_classes_are_matched_by_point_name(convert):
    points = {"A": (0, 0), "B": (0, 1), "C": (9, 9), "D": (9, 8)}
    classes = convert({"A": "u", "C": "v", "B": "u", "D": "v"})
    for data in (points, pd.DataFrame(points).T):
        assert kv.kmeans(data, init=kv.Rows("A", "C")).compare_classes(classes).adjusted_rand_index == 1
