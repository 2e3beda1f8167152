"""`metric="precomputed"`: reading full and triangular matrices, and clustering and drawing without coordinates."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris
from sklearn.metrics import silhouette_score
from support.display_lists import get_texts, render_step

import kmeans_viz as kv

MATRIX = squareform([0.3, 0.4, 0.7, 0.5, 0.8, 0.45])
LETTERS, NUMBERS, GENERATED = list("ABCD"), list("1234"), ["P1", "P2", "P3", "P4"]
FRAME = pd.DataFrame(MATRIX, LETTERS, LETTERS)
IRIS = load_iris().data


def read_matrix(data):
    return kv.dbscan(data, 0.4, 2, metric="precomputed").to_frame().drop(columns="cluster")


@pytest.mark.parametrize(
    ("data", "names"),
    [
        (MATRIX, GENERATED),
        (MATRIX.tolist(), GENERATED),
        (np.tril(MATRIX), GENERATED),
        (np.triu(MATRIX), GENERATED),
        (np.where(np.tri(4, k=-1), MATRIX, np.nan), GENERATED),
        (squareform(MATRIX), GENERATED),
        ([[0], [0.3, 0], [0.4, 0.5, 0], [0.7, 0.8, 0.45, 0]], GENERATED),
        ([[0.3], [0.4, 0.5], [0.7, 0.8, 0.45]], GENERATED),
        ([[0.3, 0.4, 0.7], [0.5, 0.8], [0.45]], GENERATED),
        ({"A": [], "B": [0.3], "C": [0.4, 0.5], "D": [0.7, 0.8, 0.45]}, LETTERS),
        (FRAME, LETTERS),
        (FRAME[list("DBCA")], LETTERS),
        (FRAME.reset_index(), LETTERS),
        (FRAME.reset_index(drop=True), LETTERS),
        (FRAME.where(np.tri(4, dtype=bool)), LETTERS),
        (pd.DataFrame(MATRIX), GENERATED),
    ],
)
def test_every_layout_in_memory_gives_the_full_matrix(data, names):
    assert read_matrix(data).equals(pd.DataFrame(MATRIX, names, names))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (FRAME.to_csv(), LETTERS),
        (FRAME.to_csv(index_label="city"), LETTERS),
        (FRAME.to_csv(index=False), LETTERS),
        (FRAME.to_csv(header=False), LETTERS),
        (FRAME.to_csv(header=False, index=False), GENERATED),
        (FRAME.to_csv(sep=";", decimal=","), LETTERS),
        (FRAME.to_string(), LETTERS),
        (pd.DataFrame(MATRIX, NUMBERS, NUMBERS).to_csv(), NUMBERS),
        (pd.DataFrame(MATRIX, NUMBERS, NUMBERS).to_csv(index=False), NUMBERS),
        (pd.DataFrame(MATRIX, [7, 30, 12, 9], [7, 30, 12, 9]).to_csv(), ["7", "30", "12", "9"]),
        ("0\n.3 0\n.4 .5 0\n.7 .8 .45 0\n", GENERATED),
        ("# distances\nA 0\nB .3 0\nC .4 .5 0\nD .7 .8 .45 0\n", LETTERS),
        (",A,B,C,D\nA,-,.3,.4,.7\nB,,-,.5,.8\nC,,,-,.45\nD,,,,-\n", LETTERS),
        ("  A B C D\nA 0 .3 .4 .7\nB   0 .5 .8\nC     0 .45\nD       0\n", LETTERS),
        ("   A  B  C\nB .3\nC .4 .5\nD .7 .8 .45\n", LETTERS),
        ("   1  2  3\n2 .3\n3 .4 .5\n4 .7 .8 .45\n", NUMBERS),
        (",B,C,D\nA,.3,.4,.7\nB,,.5,.8\nC,,,.45\n", LETTERS),
        ("A\nB .3\nC .4 .5\nD .7 .8 .45\n", LETTERS),
    ],
)
def test_every_text_layout_gives_the_full_matrix(text, names, tmp_path):
    (path := tmp_path / "distances.csv").write_text(text)
    assert read_matrix(path).equals(pd.DataFrame(MATRIX, names, names))


@pytest.mark.parametrize("text", ["0,1,2\n1,0,1\n2,1,0", "-,1,2\n1,-,1\n2,1,-", "1\n2 1", "1 2\n1", "0 1 2\n0 1\n0"])
def test_integer_distances_are_not_read_as_names(text, tmp_path):
    (path := tmp_path / "line.txt").write_text(text)
    assert read_matrix(path).to_numpy().tolist() == [[0, 1, 2], [1, 0, 1], [2, 1, 0]]


def test_binary_formats_give_the_full_matrix(tmp_path):
    FRAME.where(np.tri(4, dtype=bool)).to_excel(tmp_path / "m.xlsx")
    FRAME.to_parquet(tmp_path / "m.parquet")
    np.save(tmp_path / "m.npy", MATRIX)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_matrix(path), MATRIX), path.name


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IRIS, "150 rows and 4 columns"),
        ([[0, 1, 2], [1, 0, 3], [2, 4, 0]], "from 'P3' to 'P2' is 4, but the reverse"),
        ([[1, 0.5], [0.5, 1]], "diagonal must be 0"),
        (-np.tril(MATRIX), "from 'P1' to 'P2' is -0.3"),
        (np.where(MATRIX == 0.5, np.nan, MATRIX), "from 'P2' to 'P3' is missing"),
        ([[0, np.inf], [np.inf, 0]], "is inf"),
        ([[0, "far"], ["far", 0]], "'far'"),
        (FRAME.set_axis(list("WXYZ"), axis="columns").iloc[:, :3], "4 rows and 3 columns"),
        ([1, 2], "square or triangular"),
        ([], "1 to 10,000 rows"),
        (np.broadcast_to(0.0, (10_001, 10_001)), "1 to 10,000 rows"),
    ],
)
def test_invalid_matrix_is_rejected_with_its_cause(data, message):
    with pytest.raises(kv.InputError, match=message):
        read_matrix(data)


def test_results_match_those_from_coordinates():
    distances = squareform(pdist(IRIS))
    assert np.array_equal(kv.dbscan(distances, 0.55, metric="precomputed").labels, DBSCAN(0.55).fit_predict(IRIS))
    run = kv.kmedoids(distances, 3, n_init=10, metric="precomputed")
    assert run.objective == pytest.approx(98.131155)
    assert sorted(run.centroids.ravel()) == [7, 78, 112]
    assert run.to_frame()["distance"].sum() == pytest.approx(run.objective)
    assert run.silhouette() == pytest.approx(silhouette_score(IRIS, run.labels))
    assert list(run.summary()) == ["size"]


@pytest.mark.parametrize("n", [6, 600])
def test_classical_scaling_recovers_planar_distances(n):
    distances = pdist(np.random.default_rng(0).normal(size=(n, 2)) * (3, 1))
    assert pdist(kv.dbscan(distances, 1, metric="precomputed").context.projection.points) == pytest.approx(distances)


@pytest.mark.parametrize("options", [{}, {"point": "C"}, {"hide": "names"}])
def test_every_step_says_that_distances_are_approximate(options):
    for run in (
        kv.dbscan(FRAME, 0.4, 2, metric="precomputed"),
        kv.kmedoids(FRAME, 2, init="k-means++", metric="precomputed"),
    ):
        for step in run.steps:
            text = " ".join(get_texts(render_step(run, step.index, **options)))
            assert "approximate" in text and "column" not in text + repr(run)


def test_result_still_describes_a_table_of_distances_and_no_columns(tmp_path):
    svg = kv.agglomerative(FRAME, 2, linkage="average", metric="precomputed").save(tmp_path / "result.svg").read_text()
    assert "4 points were clustered from a table of distances" in svg and "column" not in svg


def test_runs_on_one_matrix_can_be_compared():
    runs = kv.dbscan(FRAME, 0.4, 2, metric="precomputed"), kv.kmedoids(FRAME, 2, metric="precomputed")
    assert "approximate" in " ".join(get_texts(render_step(kv.compare(*runs), -1)))


@pytest.mark.parametrize(
    "use_feature",
    [
        lambda run: run.predict([[0.1, 0.2, 0.3, 0.4]]),
        lambda run: run.inertia,
        lambda run: run.profile(),
        lambda run: run.plot(view=("A", "B")),
        lambda _: kv.kmedoids(FRAME, 2, metric="precomputed", standardize=True),
        lambda _: kv.kmedoids(FRAME, 2, metric="precomputed", init="uniform"),
        lambda _: kv.kmedoids(FRAME, metric="precomputed", init=[0, 1]),
        lambda _: kv.kmedoids(FRAME, 2, metric="precomputed", columns=["A"]),
        lambda _: kv.kmeans(FRAME, 2),
    ],
)
def test_features_that_need_coordinates_are_rejected(use_feature):
    with pytest.raises(kv.InputError, match=r"metric='precomputed'|distance matrix"):
        use_feature(kv.kmedoids(FRAME, 2, metric="precomputed"))
