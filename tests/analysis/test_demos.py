"""A numerical check of the claim in each demo's title."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support.analysis import get_entries

import kmeans_viz as kv
from kmeans_viz import demos


def get_demo_clusterings(name):
    """Return the runs and label arrays that a demo compares."""
    entries = get_entries(demos[name].run())
    return [kv.Run(entry.context, 0) if entry.is_run else entry.labels for entry in entries]


def test_local_optimum_has_higher_inertia():
    good, local_optimum = get_demo_clusterings("local-optimum")
    assert local_optimum.converged
    assert local_optimum.inertia > 2 * good.inertia


def test_empty_cluster_loses_all_points():
    demo = demos["empty-cluster"]
    steps = demo.run().steps
    assert len(set(steps[demo.default_step - 1].labels)) == 3
    assert len(set(steps[demo.default_step].labels)) == 2


def test_tie_is_assigned_to_lowest_index():
    demo = demos["tie"]
    step = demo.run().steps[demo.default_step]
    assert np.linalg.norm(step.centroids - (5, 4), axis=1).tolist() == [3, 3]
    assert step.labels[3] == 0


def test_slow_convergence_title_has_iteration_count():
    demo = demos["slow-convergence"]
    assert f" {demo.run().n_iter} iterations" in demo.title


def test_kmeans_plus_plus_has_higher_success_rate():
    rates = demos["random-vs-k-means++"].run().success_rates
    assert rates["k-means++"] > 3 * rates["random"] > 0


def test_standardization_changes_dominant_column():
    x, y = kv.datasets.badly_scaled().T
    raw, standardized = get_demo_clusterings("raw-vs-standardized")
    assert adjusted_rand_score(x > raw.centroids[:, 0].mean(), raw.labels) > 0.98
    assert adjusted_rand_score(y > 3.5, standardized.labels) == 1


def test_outlier_shifts_mean_but_not_median():
    (without, with_outlier), (means, medians) = get_demo_clusterings("outlier"), get_demo_clusterings("medians")
    assert without.centroids[1].tolist() == medians.centroids[1].tolist() == [7, 2]
    assert with_outlier.centroids[1].tolist() == means.centroids[1].tolist() == [10, 3]


def test_unequal_sizes_are_split_and_merged():
    run, groups = get_demo_clusterings("unequal-sizes")
    assert np.bincount(groups).tolist() == [240, 30, 30]
    assert np.sort(np.bincount(run.labels[groups == 0]))[-2] > 80
    assert len(set(run.labels[groups > 0])) == 1


@pytest.mark.parametrize(
    ("name", "sizes"), [("rings", [100, 200]), ("moons", [150, 150]), ("stretched", [100, 100, 100])]
)
def test_nonspherical_clusters_are_not_recovered(name, sizes):
    run, groups = get_demo_clusterings(name)
    assert sorted(np.bincount(groups)) == sizes
    assert adjusted_rand_score(groups, run.labels) < 0.3


def test_wrong_k_merges_or_splits_blobs():
    few, right, many = get_demo_clusterings("wrong-k")
    assert np.bincount(right.labels).tolist() == [75] * 4
    assert np.bincount(few.labels).min() > 125
    assert np.sort(np.bincount(many.labels))[-2] < 60
    assert many.inertia < right.inertia


def test_uniform_data_has_no_elbow():
    choice = demos["no-clusters"].run()
    assert choice.elbow is None
    assert np.nanmax(choice.silhouettes) < 0.5


def test_repr_and_error_list_every_demo():
    with pytest.raises(kv.InputError) as exception_info:
        demos["nope"]
    for listing in (repr(demos), demos._repr_html_(), str(exception_info.value)):
        assert all(name in listing and demo.title in listing for name, demo in demos.items())
    assert "nope" not in demos
    assert demos.get("tie") is demos["tie"]


def test_saved_image_shows_default_step_with_title(tmp_path):
    demo = demos["tie"]
    expected = demo.run().save(tmp_path / "run.png", steps=3, title=demo.title, hide="headline")
    assert demo.save(tmp_path / "demo.png").read_bytes() == expected.read_bytes()


def test_choose_k_demo_plot_takes_step_index():
    demo = demos["no-clusters"]
    assert demo.plot(0)._repr_png_() == demo.run().plot(k=1, title=demo.title)._repr_png_()
    assert demo.alt_text.startswith(f"{demo.title}. Inertia and mean silhouette")


def test_mixture_recovers_elongated_clusters():
    (cut, fitted), (best, groups) = get_demo_clusterings("mixture"), get_demo_clusterings("stretched")
    assert np.array_equal(cut.steps[1].centroids, fitted.steps[1].centroids)
    assert cut.inertia <= 1.001 * best.inertia and adjusted_rand_score(groups, cut.labels) < 0.3
    assert adjusted_rand_score(groups, fitted.labels) == 1


def test_mixture_converges_to_kmeans_as_variance_decreases():
    *mixtures, plain = get_demo_clusterings("shrinking-mixture")
    distances = [np.abs(each.centroids - plain.centroids).max() for each in mixtures]
    assert distances[0] > 0.5 > distances[1] > 0.01 > distances[2]
    assert np.array_equal(mixtures[-1].labels, plain.labels)
    assert "“Variance 0.05” and “k-means” agree on every point." in demos["shrinking-mixture"].steps[-1].caption


def test_outlier_shifts_mean_but_not_medoid():
    means, medoids = get_demo_clusterings("medoids")
    assert np.array_equal(means.labels, medoids.labels)
    assert (means.centroids[1, 0], medoids.centroids[1].tolist()) == (9.5, [7, 2])


def test_larger_m_gives_more_uniform_memberships():
    largest = [run.memberships.max(axis=1).mean() for run in get_demo_clusterings("fuzziness")]
    assert largest[0] > 0.95 > largest[1] > 0.6 > largest[2]
    assert "{:.0%}, {:.0%} and {:.0%}".format(*largest) in demos["fuzziness"].steps[-1].caption


def test_chain_joins_blobs_only_in_single_linkage():
    single, complete = get_demo_clusterings("chaining")
    assert np.bincount(single.labels).tolist() == [74, 1]
    assert adjusted_rand_score(single.context.dataset.points[:60, 0] > 0, complete.labels[:60]) == 1


def test_four_linkages_give_different_labels():
    runs = get_demo_clusterings("linkages")
    assert len(runs) == 4
    assert all(adjusted_rand_score(first.labels, second.labels) < 0.6 for first, second in combinations(runs, 2))
