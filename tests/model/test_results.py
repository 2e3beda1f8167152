import csv
import io
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kmeans_viz as kv

ROWS = "id,note,size,weight\n01,=1+1,0,0\n02,b,0,2\n03,c,,5\n04,d,10,0\n05,e,10,6\n"


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(ROWS)
    return path


@pytest.fixture
def run(source):
    return kv.kmeans(source, init=kv.Rows(0, 3))


def test_results_align_with_input_rows(run):
    assert run.labels.tolist() == run.steps[-1].labels.tolist() == [0, 0, -1, 1, 1]
    assert run.steps[3].changed.tolist() == [0, 1, 3, 4]
    assert_allclose(run.to_frame()["distance"], [1, 1, np.nan, 3, 3])
    assert run.predict(pd.DataFrame({"weight": [0, 0, None], "size": [9, 1, 1]})).tolist() == [1, 0, -1]


def test_init_frame_columns_are_matched_by_name(source):
    run = kv.kmeans(source, init=pd.DataFrame({"weight": [1, 2], "size": [0, 10]}))
    assert run.steps[1].centroids.tolist() == [[0, 1], [10, 2]]


def test_summary_keeps_a_column_called_size(run):
    expected = {"cluster size": [2, 2], "size": [0, 10], "weight": [1, 3], "inertia": [2, 18]}
    assert run.summary().to_dict("list") == expected


def test_clusters_can_be_named(run):
    assert run.summary(["low", "high"]).index.tolist() == ["low", "high"]
    assert run.to_frame(["low", "high"])["cluster"].tolist() == ["low", "low", "", "high", "high"]
    assert "high" in repr(run.table(cluster_names=["low", "high"]))


def test_repr_lists_parameters_columns_and_result(run):
    assert all(part in repr(run) for part in ("k=2", "4 points", "size, weight", "id", "The inertia is 20", "2 and 2"))


def test_csv_has_cluster_names_and_escaped_formulas(run, tmp_path):
    path = run.save(tmp_path / "out.csv", cluster_names=["low", "@high"])
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [row["cluster"] for row in rows] == ["low", "low", "", "'@high", "'@high"]
    assert (rows[0]["id"], rows[0]["note"]) == ("01", "'=1+1")


def test_the_input_file_is_never_overwritten(run, source, tmp_path):
    (tmp_path / "link.csv").symlink_to(source)
    for path in (source, tmp_path / "link.csv"):
        with pytest.raises(kv.InputError, match="input file"):
            run.save(path)
    assert source.read_text() == ROWS


def test_repr_prints_on_a_cp1252_terminal(monkeypatch):
    run = kv.kmeans([(-1, 2), (-2, 2), (5, 5), (6, 5)], init=kv.Rows(0, 2))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(run, run.steps[1], kv.compare({"α": run, "β": run}), flush=True)
    assert sys.stdout.buffer.getvalue().count(b"(-1, 2)") == 2
