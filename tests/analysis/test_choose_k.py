import re

import imageio.v3 as iio
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from support.charts import is_correct_percentage, parse_number

import kmeans_viz as kv
from kmeans_viz import choose_k


@pytest.fixture(scope="module")
def choice():
    return choose_k(kv.datasets.blobs(), range(1, 7))


def test_curves_match_scikit_learn(choice):
    points = kv.datasets.blobs()
    fits = [KMeans(k, n_init=10, tol=0, random_state=0).fit(points) for k in choice.ks]
    assert choice.inertias == pytest.approx([fit.inertia_ for fit in fits])
    assert np.isnan(choice.silhouettes[0])
    assert choice.silhouettes[1:] == pytest.approx([silhouette_score(points, fit.labels_) for fit in fits[1:]])
    assert (choice.elbow, choice.best_silhouette) == (4, 4)


def test_run_matches_kmeans(choice):
    run = kv.kmeans(kv.datasets.blobs(), 5, init="k-means++", n_init=10)
    assert choice[5] is choice.run(5)
    assert np.array_equal(choice[5].labels, run.labels)
    assert len(choice[5].restarts) == 10


@pytest.mark.parametrize("ks", [range(1, 9), range(1, 10), range(1, 11), range(2, 12), range(1, 13)])
def test_mall_elbow_is_independent_of_ks(shared_data, ks):
    choice = choose_k(shared_data / "Mall_Customers.csv", ks, columns=[3, 4])
    assert (choice.elbow, choice.best_silhouette) == (5, 5)
    assert choice[5].inertia == pytest.approx(44448.455448)
    assert choice.silhouettes[choice.ks.index(5)] == pytest.approx(0.553932, abs=1e-6)


@pytest.mark.parametrize(("name", "elbow"), [("faithful.csv", 2), ("iris.csv", 2), ("xclara.csv", 3)])
def test_classic_elbows(shared_data, name, elbow):
    assert choose_k(shared_data / name).elbow == elbow


@pytest.mark.parametrize(("centers", "metric"), [(2, "euclidean"), (3, "manhattan"), (4, "cosine"), (6, "euclidean")])
def test_elbow_equals_blob_count(centers, metric):
    assert choose_k(kv.datasets.blobs(centers=centers), range(2, 9), metric=metric, n_init=4).elbow == centers


@pytest.mark.parametrize("seed", range(4))
def test_noise_has_no_clear_elbow(seed):
    rng = np.random.RandomState(seed)
    for points in (rng.rand(200, 2), kv.datasets.uniform(random_state=seed), rng.randn(150, 3)):
        choice = choose_k(points, range(1, 8), n_init=3)
        assert choice.elbow is None
        assert "no clear elbow" in repr(choice).lower()


def test_default_ks_stop_at_distinct_point_count():
    choice = choose_k([1, 2, 4, 8])
    assert choice.ks == [1, 2, 3, 4]
    assert np.isnan(choice.silhouettes).tolist() == [True, False, False, True]
    assert choose_k([7, 7]).best_silhouette is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ks": 5}, "range"),
        ({"ks": []}, "range"),
        ({"ks": [0, 1]}, "Each k"),
        ({"ks": range(1, 10**12)}, "Each k"),
        ({"ks": range(1, 7)}, "only 4 distinct"),
        ({"init": [1, 2]}, "init"),
        ({"algorithm": "dbscan"}, "algorithm must be"),
        ({"algorithm": "kmedoids", "tol": 0}, "A parameter of kmedoids"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, cause):
    with pytest.raises(kv.InputError, match=cause):
        choose_k([1, 2, 4, 8], **arguments)


def test_k_outside_ks_is_rejected(choice):
    for method in (choice.run, choice.plot):
        with pytest.raises(kv.InputError, match="1, 2, 3, 4, 5, 6, not 9"):
            method(9)


def test_animation_has_frame_per_k_and_conclusion(choice, tmp_path):
    assert len(iio.imread(choice.save(tmp_path / "k.gif"), index=None)) == 7
    assert choice.steps[2].headline == "k = 3: before the elbow"
    assert choice.steps[-1].headline == "Elbow and silhouette agree: k = 4"


def test_slider_values_are_ks():
    widget = choose_k(kv.datasets.blobs(), [2, 4, 6], n_init=2).widget()
    assert widget.slider.value == 4
    widget.slider.value = 6
    assert "k = 6" in repr(widget)
    widget.close()
    assert widget.slider.comm is None


def test_encoding_and_max_switches_are_forwarded(tmp_path):
    (tmp_path / "ages.csv").write_bytes("Возраст\n1\n2\n8\n9\n".encode("koi8-r"))
    assert choose_k(tmp_path / "ages.csv", encoding="koi8-r")[2].columns == ["Возраст"]
    points = kv.datasets.uniform()
    stopped_early = choose_k(points, [4], n_init=1, max_switches=20)[4]
    assert stopped_early.n_iter == kv.kmeans(points, 4, init="k-means++", max_switches=20).n_iter
    assert stopped_early.n_iter < choose_k(points, [4], n_init=1)[4].n_iter


def test_insignificant_bend_is_reported(shared_data):
    choice = choose_k(shared_data / "USArrests.csv", standardize=True)
    assert choice.elbow is None
    assert "bends at k = 2, but chance" in choice.steps[-1].caption


def test_bend_in_small_dataset_is_reported():
    assert "falls by 147 from k = 1 to 2, and by 0.833 from k = 2 to 3" in repr(
        choose_k([(1, 1), (1, 2), (2, 1), (8, 8), (8, 9), (9, 8)])
    )
    assert "bends at k = 2, but with only 3 points" in repr(choose_k([0, 1, 100]))


@pytest.mark.parametrize("seed", range(25))
def test_captions_match_computed_values(seed):
    rng = np.random.RandomState(seed)
    points = rng.randint(0, 4, (rng.choice([7, 14, 45]), 2)) * 0.1 + rng.choice([0, 1000])
    points[:, 0] += rng.choice([0, 3]) * rng.randint(0, 3, len(points))
    choice = choose_k(points, n_init=1, init="random", random_state=seed)
    inertias = {k: choice[k].inertia for k in choice.ks}
    for k, score, step in zip(choice.ks, choice.silhouettes, choice.steps, strict=False):
        assert step.headline.startswith(f"k = {k}")
        assert (": the elbow" in step.headline) == (k == choice.elbow)
        assert "before the" not in step.headline or k < choice.elbow
        assert "after the" not in step.headline or k > choice.elbow
        assert ("best silhouette" in step.headline) == (
            score == np.nanmax(choice.silhouettes) and k == choice.best_silhouette
        )
        (value,) = re.findall(r"(?:inertia is|, to) ([\d.,e-]*\d)", step.caption.replace("−", "-"))
        assert parse_number(value) == pytest.approx(inertias[k], rel=1e-3, abs=1e-15)
        if k > 1:
            verb, share = re.search(r"(lowers|raises) the inertia by (.+?%)", step.caption).groups()
            assert (verb == "lowers") == (inertias[k] <= inertias[k - 1])
            assert is_correct_percentage(share, abs(1 - inertias[k] / inertias[k - 1]))
        if not np.isnan(score):
            assert parse_number(re.search(r"silhouette is (.+), and higher", step.caption)[1]) == pytest.approx(
                score, abs=0.00501
            )

    conclusion = choice.steps[-1]
    assert ("agree" in conclusion.headline) == (choice.elbow == choice.best_silhouette)
    assert ("No clear" in conclusion.headline) == (choice.elbow is None)
    best = choice.ks[np.nanargmax(choice.silhouettes)]
    assert f"highest at k = {best} " in conclusion.caption
    assert ("which is weak" in conclusion.caption) == (round(np.nanmax(choice.silhouettes), 2) < 0.5)
    assert ("disagree" in conclusion.caption) == (choice.elbow not in (None, choice.best_silhouette))
    for drop, before, after in re.findall(r"by (\S+) from k = (\d+) to (\d+)", conclusion.caption):
        assert parse_number(drop) == pytest.approx(inertias[int(before)] - inertias[int(after)], rel=5e-3)


def test_nested_clusters_report_later_bend_as_weaker():
    choice = kv.choose_k(kv.datasets.blobs(centers=[(-8, -1.8), (-8, 1.8), (8, -1.8), (8, 1.8)], spread=0.6))
    assert choice.elbow == 2
    assert "There is a weaker bend at k = 4." in choice.steps[-1].caption
    assert "weaker" not in kv.choose_k(kv.datasets.blobs(centers=2)).steps[-1].caption


def test_bend_too_slight_to_see_is_not_reported():
    choice = kv.choose_k(kv.datasets.customers(), range(1, 7), standardize=True)
    assert choice.elbow == 3 and "weaker" not in choice.steps[-1].caption


@pytest.mark.parametrize("ks", [range(1, 7), range(1, 13)])
def test_penguins_elbow_is_the_visible_bend(shared_data, ks):
    choice = choose_k(shared_data / "penguins.csv", ks, exclude_columns="year", standardize=True, n_init=4)
    assert choice.elbow == 2 and "weaker bends at k = 3 and 5" in repr(choice)


def test_s1_elbow_is_15(shared_data):
    assert choose_k(shared_data / "s1.txt", range(1, 19), n_init=3).elbow == 15


def test_frame_has_row_per_k(choice):
    frame = choice.to_frame()
    assert list(frame) == ["k", "inertia", "silhouette"] and frame["k"].tolist() == choice.ks
    np.testing.assert_array_equal(frame[["inertia", "silhouette"]].T, [choice.inertias, choice.silhouettes])
    assert choice.bics is None and choice.best_bic is None


@pytest.mark.parametrize("covariance", ["full", "diag", "spherical"])
def test_bics_match_scikit_learn(covariance):
    points = kv.datasets.blobs(150, centers=3, spread=0.5)
    choice = choose_k(points, [1, 3, 4], algorithm="gaussian_mixture", covariance=covariance, n_init=2)
    expected = [GaussianMixture(k, covariance_type=covariance, random_state=0).fit(points).bic(points) for k in (1, 3)]
    assert choice.to_frame()["bic"][:2].tolist() == pytest.approx(expected, rel=1e-5)
    assert (choice.best_bic, choice.elbow, choice.steps[-1].headline) == (3, None, "The BIC is lowest at k = 3")
    assert np.array_equal(choice.curve().axes[0].lines[0].get_ydata(), choice.bics)


def test_collapsed_mixture_has_no_bic():
    choice = choose_k([0, 1, 2, 3, 50], [1, 2], algorithm="gaussian_mixture")
    assert np.isnan(choice.bics).tolist() == [False, True] and choice.best_bic == 1
    assert "collapsed" in choice.steps[1].caption and choice.plot()


@pytest.mark.parametrize(
    "algorithm", ["kmedoids", "fuzzy_cmeans", "minibatch_kmeans", "agglomerative", "bisecting_kmeans"]
)
def test_other_algorithms_are_scored_by_inertia_and_silhouette(algorithm):
    points = kv.datasets.blobs(90, centers=3, spread=0.5)
    choice = choose_k(points, range(1, 6), algorithm=algorithm)
    labels = choice[3].labels
    inertia = sum(((points[labels == j] - points[labels == j].mean(axis=0)) ** 2).sum() for j in range(3))
    assert choice[3].context.trace.spec.key == algorithm and (choice.elbow, choice.best_silhouette) == (3, 3)
    assert choice.silhouettes[2] == pytest.approx(silhouette_score(points, labels))
    assert choice.inertias[2] == pytest.approx(inertia, rel=0.15)  # medoids are not exactly the means
    assert "The inertia falls" in repr(choice) and choice.plot()


def test_distance_matrix_is_scored_by_silhouette_alone():
    points = kv.datasets.blobs(30, centers=3, spread=0.5)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    choice = choose_k(distances, range(1, 5), algorithm="agglomerative", linkage="average", metric="precomputed")
    assert choice.silhouettes[2] == pytest.approx(silhouette_score(distances, choice[3].labels, metric="precomputed"))
    assert (choice.elbow, choice.best_silhouette) == (None, 3) and "inertia" not in repr(choice) and choice.plot()
