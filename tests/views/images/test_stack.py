"""A run on digits: its cards against its trace."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support.display_lists import get_marks, get_texts, render_step
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Image, Text

DIGITS = load_digits().images[:400]


@pytest.fixture(scope="module")
def run():
    return kv.kmeans(DIGITS, 10)


def to_gray_levels(values):
    return np.rint(np.reshape(values, (-1, 8, 8)) / 16 * 255)


def get_images(display, layer):
    return [mark.pixels[::-1, :, 0] for mark in get_marks(display, layer, Image)]


def find_row(image):
    (row,) = np.flatnonzero((to_gray_levels(DIGITS) == image).all(axis=(1, 2)))
    return row


def find_card(mark, display):
    """Return the cluster whose centroid is the nearest above and to the left of a small image."""
    corners = np.array([(each.limits[0], each.limits[3]) for each in get_marks(display, "centroids", Image)])
    gaps = (mark.limits[0], mark.limits[3]) - corners
    return np.where((gaps > -1).all(axis=1), gaps.sum(axis=1), np.inf).argmin()


def test_stack_clusters_like_flattened_rows(run):
    flat = kv.kmeans(DIGITS.reshape(400, 64), 10)
    assert np.array_equal(run.labels, flat.labels) and np.array_equal(run.centroids, flat.centroids)
    assert np.array_equal(run.predict(DIGITS[:9]), run.labels[:9])
    with pytest.raises(kv.InputError, match=r"shape \(8, 8\), but these have \(4, 16\)"):
        run.predict(DIGITS.reshape(-1, 4, 16))


def test_centroid_goes_from_sample_to_member_mean(run):
    assert len(set(map(find_row, get_images(render_step(run, 1), "centroids")))) == 10
    means = to_gray_levels([DIGITS[run.labels == cluster].mean(axis=0) for cluster in range(10)])
    assert np.abs(get_images(render_step(run, -1), "centroids") - means).max() <= 1
    halfway = to_gray_levels((run.steps[3].centroids + run.steps[4].centroids) / 2)
    assert np.abs(get_images(render_step(run, 4, 0.5), "centroids") - halfway).max() <= 1


@pytest.mark.parametrize(
    "function", [kv.kmeans, kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids, kv.minibatch_kmeans]
)
def test_members_are_on_their_clusters_card(function):
    run = function(DIGITS, 4, max_iter=3)
    for step in run.steps[3:]:
        display = render_step(run, step.index)
        members = get_marks(display, "points", Image)
        rows = list(map(find_row, get_images(display, "points")))
        assert members and [find_card(mark, display) for mark in members] == step.labels[rows].tolist()


@pytest.mark.parametrize("index", [6, 7])
def test_framed_images_switched_from_labeled_cluster(run, index):
    display, before, after = render_step(run, index, first_cluster=1), run.steps[5], run.steps[6]
    rows = list(map(find_row, get_images(display, "switches")))
    assert len(rows) > 10 and set(rows) <= set(after.changed)
    assert [find_card(mark, display) for mark in get_marks(display, "switches", Image)] == after.labels[rows].tolist()
    assert [mark.text for mark in get_marks(display, "switches", Text)] == [f"#{n + 1}" for n in before.labels[rows]]
    assert f"{len(after.changed)} of them change cluster" in after.caption
    assert not get_images(render_step(run, 3), "switches") and "framed" not in " ".join(get_texts(render_step(run, -1)))


@pytest.mark.parametrize(("k", "size"), [(10, (960, 540)), (10, (200, 200)), (2, (400, 900)), (60, (960, 540))])
def test_every_centroid_is_drawn_and_text_does_not_overlap(k, size):
    display = render_step(kv.kmeans(DIGITS, k, max_iter=2), 6, size=size)
    assert len(get_images(display, "centroids")) == k and not find_text_faults(display)


@pytest.mark.parametrize("index", [3, 6, -1])
def test_cards_fill_page_without_duplicate_images(run, index):
    display = render_step(run, index)
    small = get_images(display, "points") + get_images(display, "switches")
    assert len(set(map(find_row, small))) == len(small) > 150
    assert max(mark.limits[2] for mark in get_marks(display, "points", Image)) > 0.85 * 540


def test_legend_is_complete_on_narrow_page(run):
    assert "the cluster named on it." in " ".join(get_texts(render_step(run, 6, size=(380, 640))))


def test_choose_k_shows_centroids_of_each_k():
    choice = kv.choose_k(DIGITS[:100], [2, 3, 5], n_init=1)
    for index, k in enumerate(choice.ks):
        display = render_step(choice, index)
        assert np.abs(get_images(display, "centroids") - to_gray_levels(choice[k].centroids)).max() <= 1
        assert not find_text_faults(display) and "components" not in " ".join(get_texts(display))
    assert not get_images(render_step(choice, 0, view=(10, 20)), "centroids")
