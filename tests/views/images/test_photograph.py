"""A run on a photograph: its numbers against scikit-learn, and its display lists against its trace."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image as Pillow
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image
from support.decoding import iter_timed_frames, rasterize_to_rgb, render_figure
from support.display_lists import create_animation, get_marks, get_panel, get_texts, render_step
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz.cli import main
from kmeans_viz.data import images
from kmeans_viz.graphics.display_list import Image, Markers, Polygons
from kmeans_viz.graphics.theme import parse_hex_color
from kmeans_viz.graphics.timeline import build_timeline

CHINA = load_sample_image("china.jpg")[::8, ::8]  # by danielbuechele, CC BY 2.0
PIXELS = CHINA.reshape(-1, 3).astype(float)
VARIANTS = [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids, kv.minibatch_kmeans]


@pytest.fixture(scope="module")
def run():
    return kv.kmeans(CHINA, 5)


def get_pixel_indices(display):
    """Return the raster index of the center of each pixel of the photograph."""
    box = get_panel(display, "photograph").box
    y = box.top + (np.arange(CHINA.shape[0]) + 0.5) * box.height / CHINA.shape[0]
    x = box.left + (np.arange(CHINA.shape[1]) + 0.5) * box.width / CHINA.shape[1]
    return np.ix_((y * display.zoom).astype(int), (x * display.zoom).astype(int))


def test_result_matches_sklearn(run):
    model = KMeans(5, init=np.array(run.steps[1].centroids), n_init=1, tol=0).fit(PIXELS)
    assert np.array_equal(run.labels, model.labels_) and run.inertia == pytest.approx(model.inertia_)
    image = run.image()
    assert image.dtype == np.uint8
    assert np.array_equal(image, model.cluster_centers_.round()[model.labels_].reshape(CHINA.shape))
    assert np.array_equal(run.predict(CHINA), run.labels) and run.predict(CHINA[0, 0]) == run.labels[0]
    assert run.to_frame().loc[2, 3][["red", "green", "blue", "cluster"]].tolist() == [*CHINA[2, 3], run.labels[163]]


def test_step_image_uses_step_labels_and_centroids(run):
    assert np.array_equal(run.image(0), CHINA) and np.array_equal(run.image(2), CHINA)
    for step in run.steps[3:8]:
        assert np.array_equal(run.image(step.index).reshape(-1, 3), step.centroids.round()[step.labels])


@pytest.mark.parametrize("function", [kv.kmeans, *VARIANTS])
def test_image_cube_and_palette_match_each_step(function):
    run = function(CHINA, 4, max_iter=2)
    for step in run.steps:
        display, colors = render_step(run, step.index), [tuple(each) for each in step.centroids.round()]
        assert np.array_equal(rasterize_to_rgb(display)[get_pixel_indices(display)], run.image(step.index))
        assert [parse_hex_color(each.color.light) for each in get_marks(display, "swatches", Polygons)][
            : step.centroid_count
        ] == colors
        markers = [each for each in get_marks(display, "centroids", Markers) if each.edge]
        assert sorted(parse_hex_color(each.face.light) for each in markers) == sorted(colors)


def test_centroid_is_drawn_on_pixels_of_same_color():
    colors = np.array([[(220, 40, 40), (40, 200, 60), (30, 50, 210), (120, 120, 120)]], np.uint8)
    display = render_step(kv.kmeans(colors, 4), -1)
    (cloud,) = get_marks(display, "points", Image)
    left, right, bottom, top = cloud.limits
    for marker in [each for each in get_marks(display, "centroids", Markers) if each.edge]:
        ((y, x),) = np.argwhere((cloud.pixels == (*parse_hex_color(marker.face.light), 255)).all(axis=2)) + 0.5
        height, width = cloud.pixels.shape[:2]
        xy = left + x / width * (right - left), bottom + y / height * (top - bottom)
        assert marker.xy[0] == pytest.approx(xy, abs=2.5)


def test_sampled_fit_has_footnote_and_repaints_every_pixel(monkeypatch):
    monkeypatch.setattr(images, "MAX_CLUSTERED_PIXELS", 1000)
    run = kv.kmeans(CHINA, 5)
    rows, note = run.to_frame(), f"Fitted on a sample of {len(run.to_frame()):,} of the 4,320 pixels."
    assert repr(run).count(note) == 1 and note in " ".join(get_texts(render_step(run, -1), "notes"))
    assert run.summary()["size"].sum() == len(rows) <= 1000
    assert np.array_equal(run.labels, run.predict(CHINA))
    assert np.array_equal(run.labels.reshape(CHINA.shape[:2])[tuple(np.array(list(rows.index)).T)], rows["cluster"])
    assert np.array_equal(run.image(0), CHINA)
    before, after = run.steps[3].centroids, run.steps[4].centroids  # an update keeps the labels of the old centroids
    nearest = ((PIXELS[:, None] - before) ** 2).sum(axis=2).argmin(axis=1)
    assert np.array_equal(run.image(4).reshape(-1, 3), after.round()[nearest])


def test_transparent_pixels_stay_transparent():
    alpha = np.where(np.arange(CHINA.shape[1]) < 20, 0, 255) * np.ones(CHINA.shape[:2], int)
    run = kv.kmeans(np.dstack([CHINA, alpha]), 3)
    assert np.array_equal(run.labels < 0, alpha.ravel() == 0) and (run.image()[:, :20] == 255).all()
    for index in (0, -1):
        display = render_step(run, index, theme="dark")
        shown = rasterize_to_rgb(display)[get_pixel_indices(display)]
        assert (shown[:, :20] == parse_hex_color(display.background.light)).all()
        assert np.array_equal(shown[:, 20:], run.image(index)[:, 20:])


@pytest.mark.parametrize(
    ("image", "k", "sentences"),
    [
        (
            CHINA,
            5,
            "3 bits instead of 24. With its palette, the photograph shrinks by 87%, from 103,680 to 13,080 bits.",
        ),
        (
            CHINA[..., [0, 0, 0]],
            2,
            "1 bit instead of 8. With its palette, the photograph shrinks by 87%, from 34,560 to 4,336 bits.",
        ),
        (CHINA[::40, ::80], 2, "With its palette, the photograph is no smaller than before."),
    ],
)
def test_final_caption_counts_bits(image, k, sentences):
    run = kv.kmeans(image, k)
    assert run.steps[-1].caption.endswith(sentences)
    assert f"has {len(np.unique(image.reshape(-1, 3), axis=0)):,} colours" in run.steps[0].caption


def test_cli_gif_ends_on_exact_colors(run, tmp_path, capsys):
    Pillow.fromarray(CHINA).save(tmp_path / "china.png")
    assert main([str(tmp_path / "china.png"), "-k", "5", "--size", "480x270", "-o", str(tmp_path / "a.gif")]) == 0
    *_, (last, _) = iter_timed_frames(tmp_path / "a.gif")
    assert np.array_equal(last[get_pixel_indices(render_step(run, -1, size=(480, 270)))], run.image())
    assert "shrinks by 87%" in capsys.readouterr().out
    assert main([str(tmp_path / "china.png"), "-o", str(tmp_path / "china.png")]) == 2


def test_long_run_skips_iterations_with_fast_forward_caption():
    run = kv.kmeans(CHINA, 12)
    animation = create_animation(run)
    frame_keys = [frame.key for frame in build_timeline(animation, range(len(animation.steps)))]
    iterations = {run.steps[frame_key.index].iteration for frame_key in frame_keys}
    assert run.n_iter > 25 and set(range(11)) < iterations and 11 not in iterations
    late = [frame_key for frame_key in frame_keys if 10 < run.steps[frame_key.index].iteration < run.n_iter]
    assert late and all(frame_key.text.caption == "Fast-forward" for frame_key in late)


@pytest.mark.parametrize("size", [(200, 200), (400, 300), (500, 900), (1920, 400)])
@pytest.mark.parametrize("image", [CHINA, CHINA.swapaxes(0, 1), CHINA[:2]])
def test_text_does_not_overlap_at_any_size(image, size):
    run = kv.kmeans(image, 8, init="partition", max_iter=2)
    assert not [fault for index in (1, -1) for fault in find_text_faults(render_step(run, index, size=size))]


def test_plot_axes_and_storyboard_show_exact_colors(run):
    display = render_step(run, -1)
    assert np.array_equal(render_figure(run.plot())[get_pixel_indices(display)], run.image())
    figure = Figure()
    ax = figure.subplots()
    assert run.plot(ax=ax) is figure and ax.get_title() == "Result: 5 colours"
    pixels = render_figure(figure)
    sky = ax.transAxes.transform((0.95, 0.95)).astype(int)
    assert pixels[-sky[1], sky[0]].tolist() == run.image()[3, 76].tolist()
    storyboard = set(map(tuple, render_figure(run.storyboard([3, -1], size=(500, 250))).reshape(-1, 3)))
    assert {tuple(color) for index in (3, -1) for color in run.steps[index].centroids.round()} <= storyboard


def test_view_option_draws_scatter_plot_and_scatter_options_warn(run):
    assert get_panel(render_step(run, -1, view=("red", "blue")), "plane").extent
    with pytest.warns(UserWarning, match="xlim does not apply to a photograph"):
        run.plot(xlim=(0, 1))
    with pytest.raises(kv.InputError, match="repaints a photograph"):
        kv.kmeans(PIXELS, 2).image()


def test_choose_k_steps_through_palette_sizes():
    choice = kv.choose_k(CHINA)
    assert choice.ks == [2, 4, 8, 16] and choice[8].inertia == kv.kmeans(CHINA, 8, init="k-means++").inertia
    bands = rasterize_to_rgb(last := render_step(choice, -1))[get_pixel_indices(last)]
    for index, k in enumerate(choice.ks):
        display, band = render_step(choice, index), np.s_[:, 20 * index + 1 : 20 * index + 20]
        assert np.array_equal(
            rasterize_to_rgb(display)[get_pixel_indices(display)], choice[k].image()
        ) and not find_text_faults(display)
        assert choice.steps[index].caption.startswith(f"A pixel needs {index + 1} bit")
        assert np.array_equal(bands[band], choice[k].image()[band])
    assert kv.choose_k(CHINA[:1, ::16]).ks == [2, 4] and kv.choose_k(CHINA, [3, 5]).ks == [3, 5]


def test_only_max_iter_is_reported_as_early_stop():
    assert kv.kmeans(CHINA, 4, tol=0.1).steps[-1].headline == "Result: 4 colours"
    assert kv.kmeans(CHINA, 4, max_iter=1).steps[-1].headline.startswith("Stopped early")
