"""The algorithms other than k-means, compared with other libraries, known answers and brute force."""

import pickle
import tracemalloc
import warnings

import kmedoids
import numpy as np
import pytest
import skfuzzy
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans
from sklearn.mixture import GaussianMixture

import kmeans_viz as kv

ALGORITHMS = [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids, kv.minibatch_kmeans]
each_relative = pytest.mark.parametrize("algorithm", ALGORITHMS)


def sample_points(seed, n=120, d=2):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, d)) + 3 * rng.normal(size=(3, d))[np.arange(n) % 3]) * rng.uniform(0.5, 2, d) + 40


def select_steps(run, phase):
    return [step for step in run.steps if step.phase == phase]


@pytest.mark.parametrize(("m", "d"), [(2, 2), (1.3, 1), (3.5, 6)])
def test_fuzzy_cmeans_matches_scikit_fuzzy_at_each_step(m, d):
    points = sample_points(d, d=d)
    run = kv.fuzzy_cmeans(points, 3, m, init="uniform")
    assigns, updates = select_steps(run, "assign"), select_steps(run, "update")
    memberships = skfuzzy.cmeans_predict(points.T, run.steps[1].centroids, m, 0, 1)[0]
    assert len(updates) > 3
    for assign, update in zip(assigns, updates, strict=False):
        np.testing.assert_allclose(assign.memberships, memberships.T, atol=1e-9)
        assert assign.labels.tolist() == memberships.argmax(axis=0).tolist()
        centers, memberships, _, _, cost, *_ = skfuzzy.cmeans(points.T, 3, m, 0, 1, init=memberships)
        np.testing.assert_allclose(update.centroids, centers)
        assert update.objective == pytest.approx(cost[0])


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_mixture_matches_scikit_learn_at_each_step(kind, d):
    points = sample_points(d, d=d)
    run = kv.gaussian_mixture(points, 3, kind, max_iter=8, init=kv.Rows(0, 1, 2))
    shaped = {"full": lambda c: c, "diag": lambda c: c.diagonal(0, 1, 2), "spherical": lambda c: c[:, 0, 0]}[kind]
    start = run.steps[1]
    given = {"weights_init": start.weights, "means_init": start.centroids, "covariance_type": kind, "reg_covar": 0}
    precisions = shaped(np.linalg.inv(start.covariances))
    model = GaussianMixture(3, max_iter=1, warm_start=True, precisions_init=precisions, init_params="random", **given)
    for update in select_steps(run, "update"):
        with warnings.catch_warnings(action="ignore"):
            model.fit(points)
        np.testing.assert_allclose(update.centroids, model.means_)
        np.testing.assert_allclose(update.weights, model.weights_)
        np.testing.assert_allclose(shaped(update.covariances), model.covariances_, atol=1e-9)
        assert update.objective == pytest.approx(model.score(points) * len(points))
        np.testing.assert_allclose(run.steps[update.index + 1].memberships, model.predict_proba(points), atol=1e-9)
    assert run.predict(points + 1).tolist() == model.predict(points + 1).tolist()


@pytest.mark.parametrize(
    ("n", "d", "metric"), [(60, 2, "euclidean"), (900, 2, "euclidean"), (900, 3, "manhattan"), (600, 12, "euclidean")]
)
def test_kmedoids_matches_the_alternating_variant_at_each_step(n, d, metric):
    points = sample_points(n, n, d)
    distances, medoids = cdist(points, points, metric.replace("manhattan", "cityblock")), np.array([0, 3, 6])
    run = kv.kmedoids(points, init=kv.Rows(0, 3, 6), metric=metric)
    for update in select_steps(run, "update"):
        medoids = kmedoids.alternating(distances, medoids, max_iter=1).medoids
        assert update.centroids.tolist() == points[medoids].tolist()
        assert update.objective == pytest.approx(distances[np.arange(n), medoids[update.labels]].sum())
    assert run.objective == pytest.approx(distances[medoids].min(axis=0).sum())


@pytest.mark.parametrize("seed", range(12))
def test_the_medoid_is_the_best_of_all_members_whatever_their_shape(seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_cauchy((400, seed % 3 + 1))
    points = [points, points.round(), points / np.linalg.norm(points, axis=1)[:, None], points + 5e3][seed // 3]
    for metric, name in [("euclidean", "euclidean"), ("manhattan", "cityblock")]:
        least = cdist(points, points, name).sum(axis=1).min()
        assert kv.kmedoids(points, 1, metric=metric).objective == pytest.approx(least, rel=1e-9)


def test_kmedoids_allocates_no_distance_matrix():
    points = sample_points(0, 20_000)
    tracemalloc.start()
    kv.kmedoids(points, 2, max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # a cluster's matrix would take 800 MB


@pytest.mark.parametrize("init", ["uniform", "partition", [(0, 0), (0, 0), (99, 99)]])
def test_medoids_start_on_different_points_of_the_data(init):
    points = sample_points(1)
    start = kv.kmedoids(points, 3, init=init).steps[1]
    assert len({tuple(each) for each in start.centroids} & {tuple(each) for each in points}) == 3
    assert "nearest" in start.caption


def test_minibatch_matches_scikit_learn_at_each_step():
    points = sample_points(2, 300)
    run = kv.minibatch_kmeans(points, 3, 25)
    model = MiniBatchKMeans(3, init=run.steps[1].centroids, n_init=1, reassignment_ratio=0)
    for assign, update in zip(select_steps(run, "assign"), select_steps(run, "update"), strict=True):
        squares = cdist(points[assign.batch], assign.centroids, "sqeuclidean")
        assert len(set(assign.batch)) == 25
        assert assign.labels[assign.batch].tolist() == squares.argmin(axis=1).tolist()
        assert assign.objective == pytest.approx(squares.min(axis=1).sum() * 12)
        np.testing.assert_allclose(update.centroids, model.partial_fit(points[assign.batch]).cluster_centers_)
    assert run.labels.tolist() == model.predict(points).tolist()
    assert run.objective == run.inertia == pytest.approx(-model.score(points))
    assert run.n_iter == len(select_steps(run, "update"))


def test_the_seed_chooses_the_batches_even_from_a_given_start():
    first, again, other = (kv.minibatch_kmeans(sample_points(0), init=kv.Rows(0, 1), random_state=s) for s in (1, 1, 2))
    assert first.steps[2].batch.tolist() == again.steps[2].batch.tolist() != other.steps[2].batch.tolist()


def test_published_answers(shared_data):
    iris = shared_data / "iris.csv"
    fuzzy = kv.fuzzy_cmeans(iris, 3, tol=0)
    assert fuzzy.objective == pytest.approx(60.505711, abs=1e-6)
    assert (fuzzy.memberships**2).sum() / 150 == pytest.approx(0.783397, abs=1e-6)
    assert sorted(np.bincount(fuzzy.labels)) == [40, 50, 60]
    geyser = kv.gaussian_mixture(shared_data / "faithful.csv", 2)
    assert geyser.objective == pytest.approx(-1130.26396, abs=1e-4)
    assert sorted(geyser.steps[-1].weights) == pytest.approx([0.35587, 0.64413], abs=1e-4)
    flowers = kv.gaussian_mixture(iris, 3, n_init=30)  # some of these starts collapse, and score higher
    assert flowers.objective == pytest.approx(-180.1855, abs=1e-3)
    assert sorted(np.bincount(flowers.labels)) == [45, 50, 55]
    medoids = kv.kmedoids(iris, 3, n_init=10)
    assert medoids.objective == pytest.approx(98.131155, abs=1e-6)
    assert sorted(medoids.centroids.tolist()) == medoids.context.dataset.points[[7, 78, 112]].tolist()


def test_narrow_round_gaussians_and_a_low_m_end_where_k_means_does():
    points = kv.datasets.blobs()
    hard = kv.kmeans(points, 4)
    for soft in kv.gaussian_mixture(points, 4, 1e-4, tol=0), kv.fuzzy_cmeans(points, 4, 1.01):
        np.testing.assert_allclose(soft.centroids, hard.centroids, atol=0.02)
        assert soft.inertia == pytest.approx(hard.inertia, rel=1e-3)


def test_full_and_diagonal_mixtures_are_scale_invariant():
    points = sample_points(3)
    plain, scaled = kv.gaussian_mixture(points, 3), kv.gaussian_mixture(points * [1e-6, 1e6], 3)
    standardized = kv.gaussian_mixture(points, 3, standardize=True)
    np.testing.assert_allclose(plain.memberships, scaled.memberships, atol=1e-6)
    np.testing.assert_allclose(plain.steps[-1].covariances, standardized.steps[-1].covariances)
    assert "dominates" not in repr(scaled)


def test_collapse_is_explained_and_never_the_best_restart():
    points = np.vstack([sample_points(0, 60), [(60, 60)]])
    run = kv.gaussian_mixture(points, init=kv.Rows(0, 60))
    assert "Gaussian 1 has collapsed" in next(step for step in run.steps if step.snapshot.collapsed).caption
    assert "misleadingly high" in run.steps[-1].caption
    best = kv.gaussian_mixture(sample_points(5, 24), 3, n_init=20)
    assert any(each.objective > best.objective and each.steps[-1].snapshot.collapsed for each in best.restarts)
    assert not best.steps[-1].snapshot.collapsed


@each_relative
@pytest.mark.parametrize("seed", range(8))
def test_degenerate_data_gives_finite_values_and_a_monotonic_objective(algorithm, seed):
    points = [
        np.repeat([[0.0, 0], [1, 1], [5, 2]], 4, axis=0),
        np.column_stack([np.arange(12), np.full(12, 0.1)]),
        np.arange(9)[:, None] * [1, 2],
        sample_points(0, 12) * 1e90,
        sample_points(1, 12) * 1e-90,
        sample_points(2, 12) + 1e12,
        sample_points(3, 4, 9),
        sample_points(4, 30, 1).round(),
    ][seed]
    far = np.vstack([points[:2] if seed else points[[0, 4]], np.full(points.shape[1], 1e95)])
    for init in "random", "uniform", far:
        with warnings.catch_warnings(action="error"):
            run = algorithm(points, 3, init=init, max_iter=25)
            scores = np.array([step.objective for step in run.steps if step.objective is not None])
            assert np.isfinite(scores).all() and np.isfinite(run.centroids).all()
            np.testing.assert_allclose(run.memberships.sum(axis=1), 1)
            assert run.predict(points).tolist() == run.labels.tolist()
            assert "nan" not in " ".join(step.caption for step in run.steps).split()
        losses = -scores if algorithm is kv.gaussian_mixture else scores
        assert algorithm is kv.minibatch_kmeans or (np.diff(losses) <= 1e-9 * np.abs(losses[:-1])).all()


@each_relative
def test_results_align_with_the_input_rows(algorithm):
    points = sample_points(0, 30)
    points[4, 0] = np.nan
    run = pickle.loads(pickle.dumps(algorithm(points, 3)))
    kept = run.labels >= 0
    assert np.flatnonzero(~kept).tolist() == [4] and np.isnan(run.memberships[4]).all()
    assert run.memberships[kept].argmax(axis=1).tolist() == run.to_frame()["cluster"][kept].tolist()
    assert run.inertia == pytest.approx(((points[kept] - run.centroids[run.labels[kept]]) ** 2).sum())
    assert run.summary()["inertia"].sum() == pytest.approx(run.inertia)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kv.fuzzy_cmeans(range(9), 2, m=1), "m must be"),
        (lambda: kv.gaussian_mixture(range(9), 2, "tied"), "'full', 'diagonal', 'spherical'"),
        (lambda: kv.gaussian_mixture(range(9), 2, 0), "covariance"),
        (lambda: kv.gaussian_mixture(np.eye(400), 2), "at most 223 columns"),
        (lambda: kv.fuzzy_cmeans(np.arange(100_000), 256), "memberships"),
        (lambda: kv.kmedoids(np.arange(200_001), 2), "at most 200,000 points"),
        (lambda: kv.kmedoids(range(9), 2, metric="cosine"), "metric"),
        (lambda: kv.minibatch_kmeans(range(9), 2, 0), "batch_size"),
        (lambda: kv.gaussian_mixture(range(9), 2).worksheet("x.html"), "A worksheet is for k-means, .*but .*mixture"),
        (lambda: kv.kmedoids(range(9), 2).table(), "A worked table is for k-means"),
    ],
)
def test_unsupported_operations_are_rejected(call, cause):
    with pytest.raises(kv.InputError, match=cause):
        call()


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical", 9.0])
def test_merging_duplicate_points_does_not_change_mixture(covariance, monkeypatch):
    points = np.round(kv.datasets.blobs(1500, 3))
    expected = kv.gaussian_mixture(points, 3, covariance, max_iter=10)
    monkeypatch.setattr("kmeans_viz.algorithms.mixture.MIN_MERGED_POINTS", 1)
    actual = kv.gaussian_mixture(points, 3, covariance, max_iter=10)
    for step, expected_step in zip(actual.steps[2:], expected.steps[2:], strict=True):
        np.testing.assert_array_equal(step.labels, expected_step.labels)
        for name in ("centroids", "weights", "covariances", "objective"):
            np.testing.assert_allclose(getattr(step, name), getattr(expected_step, name), rtol=1e-9, atol=1e-12)
