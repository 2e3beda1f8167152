import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans, MiniBatchKMeans, kmeans_plusplus
from sklearn.datasets import load_iris, make_blobs
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from threadpoolctl import threadpool_limits

import kmeans_viz as kv
from kmeans_viz import replay

X = make_blobs(200, centers=4, cluster_std=0.5, random_state=0)[0]


@pytest.fixture(autouse=True, scope="module")
def limit_threads():
    """Limit BLAS and OpenMP to one thread, which is faster for small fits."""
    with threadpool_limits(1):
        yield


def assert_matches_model(run, model, to_data=lambda centres: centres):
    assert run.labels.tolist() == model.labels_.tolist()
    assert run.n_iter == model.n_iter_
    assert run.centroids == pytest.approx(to_data(model.cluster_centers_), abs=1e-4)
    assert run.inertia == pytest.approx(model.inertia_, rel=1e-4)


def get_initial_centroids(run):
    return next(step for step in run.steps if step.iteration == 1).centroids


def test_common_kmeans_calls_are_replayed():
    model = KMeans(4, random_state=0).fit(X)
    assert_matches_model(replay(model, X), model)

    scaled = StandardScaler().fit_transform(load_iris().data)
    model = KMeans(n_clusters=3, init="random", n_init=10, random_state=0).fit(scaled)
    run = replay(model, scaled)
    assert_matches_model(run, model)
    assert len(run.restarts) == 10


@pytest.mark.parametrize("batch", range(10))
def test_random_seeded_models_are_replayed(batch):
    for seed in range(30 * batch, 30 * batch + 30):
        rng = np.random.default_rng(seed)
        data = make_blobs(int(rng.integers(12, 120)), int(rng.integers(1, 5)), cluster_std=2, random_state=seed)[0]
        data = data.astype(rng.choice(["f8", "f8", "f4"]))
        model = KMeans(
            int(rng.integers(2, 7)),
            init=str(rng.choice(["random", "k-means++"])),
            n_init=["auto", 1, 3][rng.integers(3)],
            max_iter=int(rng.choice([2, 300, 300])),
            tol=rng.choice([0, 1e-4, 0.05]),
            algorithm=str(rng.choice(["lloyd", "elkan"])),
            random_state=seed,
        )
        if seed % 3:
            assert_matches_model(replay(model.fit(data), data), model)
        else:
            scaler = StandardScaler(with_mean=bool(rng.integers(2)), with_std=bool(rng.integers(2)))
            assert_matches_model(replay(make_pipeline(scaler, model).fit(data), data), model, scaler.inverse_transform)


def test_initialization_matches_with_tied_candidates():
    for seed in range(250):
        data = np.random.RandomState(seed).rand(12, 2)
        _, rows = kmeans_plusplus(data - data.mean(axis=0), 5, random_state=seed)
        assert (get_initial_centroids(replay(KMeans(5, random_state=seed).fit(data), data)) == data[rows]).all()


def test_initialization_matches_after_float32_scaler():
    for seed in range(150):
        data = np.random.RandomState(seed).rand(12, 2).astype("f4")
        pipeline = make_pipeline(StandardScaler(), KMeans(5, random_state=seed)).fit(data)
        scaled = pipeline[0].transform(data)
        _, rows = kmeans_plusplus(scaled - scaled.mean(axis=0), 5, random_state=seed)
        assert replay(pipeline, data).context.trace.initialization.rows.tolist() == rows.tolist()


def test_candidates_match_seeded_kmeans():
    runs = (
        replay(KMeans(4, n_init=3, random_state=5).fit(X), X),
        kv.kmeans(X, 4, init="k-means++", n_init=3, random_state=5),
    )
    replayed, ours = (
        [np.concatenate(each.context.trace.initialization.candidates) for each in run.restarts] for run in runs
    )
    assert np.array_equal(replayed, ours)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_steps_match_model_or_tie_is_reported():
    outcomes = set()
    for seed in range(80):
        data = np.random.RandomState(seed).randint(0, 8, (30, 2)).astype(float)
        settings = {"n_clusters": 4, "init": "random", "n_init": 1, "random_state": seed}
        model = KMeans(**settings).fit(data)
        try:
            with warnings.catch_warnings(action="error"):
                run = replay(model, data)
        except (kv.InputError, UserWarning) as reason:
            assert "equally near two centroids" in str(reason)
            outcomes.add(type(reason))
            continue
        outcomes.add(None)
        assert_matches_model(run, model)
        for step in (step for step in run.steps if step.phase == "update"):
            partial = KMeans(**settings, max_iter=step.iteration).fit(data)
            assert step.centroids == pytest.approx(partial.cluster_centers_)
    assert outcomes == {None, kv.InputError, UserWarning}


def test_explicit_init_requires_no_seed_and_uses_scaler_units():
    init = np.array([[-1, -1], [1, 1], [50, 50.0]])  # the last is left empty, and is relocated
    pipeline = Pipeline([("scale", StandardScaler()), ("nothing", "passthrough"), ("k", KMeans(3, init=init))])
    run = replay(pipeline.fit(X), X)
    assert_matches_model(run, pipeline[-1], pipeline[0].inverse_transform)
    assert get_initial_centroids(run) == pytest.approx(pipeline[0].inverse_transform(init))


def test_callable_init_is_replayed():
    def initialize_uniform(data, k, random_state):
        return random_state.uniform(data.min(axis=0), data.max(axis=0), (k, data.shape[1]))

    model = KMeans(4, init=initialize_uniform, random_state=3).fit(X)
    assert_matches_model(replay(model, X), model)


def test_frame_columns_follow_model_features():
    frame = pd.DataFrame({"id": range(200), "a": X[:, 0], "big": X[:, 1] > 3, "same": 1.0, "b": X[:, 1]})
    for fitted in (frame, frame.to_numpy(float), frame[["b", "a"]]):
        model = KMeans(3, random_state=1).fit(fitted)
        run = replay(model, frame)
        assert_matches_model(run, model)
    assert run.columns == ["b", "a"]


def test_model_and_data_are_not_mutated():
    data = np.random.RandomState(0).randint(0, 4, (30, 2)).astype(float)
    model = KMeans(3, init="random", random_state=0, copy_x=False).fit(data.copy())
    before = data.tobytes(), repr(vars(model))
    with warnings.catch_warnings(action="ignore"):
        replay(model, data)
    assert (data.tobytes(), repr(vars(model))) == before


@pytest.mark.parametrize(
    ("create_model", "data", "reason"),
    [
        (lambda: KMeans(4).fit(X), X, "no random_state"),
        (lambda: KMeans(4, random_state=np.random.RandomState(0)).fit(X), X, "has advanced"),
        (lambda: KMeans(4, random_state=0), X, "not been fitted"),
        (lambda: KMeans(4, random_state=0).fit(X), X[:100], "other data: 200 rows"),
        (lambda: KMeans(4, random_state=0).fit(X), X[::-1], "same order"),
        (lambda: KMeans(4, random_state=0).fit(X), X * 1.01, "other data"),
        (lambda: KMeans(4, random_state=0).fit(X, sample_weight=np.arange(200)), X, "sample_weight"),
        (lambda: KMeans(4, random_state=0).fit(X).set_params(random_state=1), X, "parameters were changed"),
        (lambda: KMeans(4, random_state=0).fit(X).set_params(n_clusters=3), X, "parameters were changed"),
        (lambda: MiniBatchKMeans(4, random_state=0).fit(X), X, "MiniBatchKMeans"),
        (lambda: make_pipeline(MinMaxScaler(), KMeans(4, random_state=0)).fit(X), X, "MinMaxScaler"),
        (lambda: make_pipeline(StandardScaler(), KMeans(4, random_state=0)).fit(X), X * 2, "other data"),
        (lambda: X, X, "not ndarray"),
    ],
)
def test_irreproducible_model_is_rejected(create_model, data, reason):
    with pytest.raises(kv.InputError, match=reason):
        replay(create_model(), data)
