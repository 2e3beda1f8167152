"""An algorithm that is defined entirely in this file gets every output, with no change to the package.

The algorithm links points that are within a growing radius. It has no centroids and no objective, it labels unlinked
points as noise, its number of clusters rises and falls, and it has a phase and a layer of its own.
"""

import csv
import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from pptx import Presentation
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from support.decoding import (
    compute_block_error,
    iter_timed_frames,
    rasterize_to_rgb,
    read_pdf_pages,
    read_video_frames,
    to_rgb_array,
)
from support.display_lists import (
    create_animation,
    get_marks,
    get_segments,
    get_texts,
    render_result_still,
    render_step,
    sort_rows,
)
from support.player import extract_recording
from support.widget_drivers import WidgetDriver, decode_pixels

import kmeans_viz as kv
from kmeans_viz.algorithms.snapshot import DONE_PHASE, NOISE, ClusterModel, Phase, PhaseRole, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.clustering import run_algorithm
from kmeans_viz.graphics.display_list import Line, Markers
from kmeans_viz.graphics.marks import join_segments
from kmeans_viz.narration.captions import CaptionGenerator
from kmeans_viz.narration.registry import register_caption_generator
from kmeans_viz.views.scatter.plot import ScatterLayer, register_layer

# The algorithm

LINK_PHASE = Phase("link", PhaseRole.UPDATE, line=0)
MERGE_PHASE = Phase("merge", PhaseRole.ASSIGN, line=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkParameters(Parameters):
    radii: tuple[float, ...]


@dataclass(eq=False)
class LinkModel(ClusterModel):
    pairs: np.ndarray  # (m, 2): the indices of linked points


def generate_snapshots(points, parameters):
    recorder, distances = TraceRecorder(len(points)), np.linalg.norm(points[:, None] - points, axis=2)
    labels, next_label = np.full(len(points), NOISE), 0
    for recorder.iteration, radius in enumerate(parameters.radii, 1):
        model = LinkModel(np.argwhere(np.triu(distances <= radius, 1)))
        yield recorder.create_snapshot(LINK_PHASE, model=model)
        for pair in model.pairs:
            clusters = labels[pair][labels[pair] != NOISE]
            label = min(clusters, default=next_label)
            next_label += label == next_label
            labels[np.isin(labels, clusters)] = labels[pair] = label
        recorder.assign_labels(labels)
        yield recorder.create_snapshot(MERGE_PHASE, model=model)
    yield recorder.create_snapshot(DONE_PHASE, model=model)


@register_layer("links")
class LinkLayer(ScatterLayer):
    name, z_order = "links", 10

    def compute_state(self, step):
        return step.snapshot.model.pairs if step.snapshot.model else None

    def draw_marks(self, builder, state):
        starts, ends = self.projection.points[state.T]
        builder.add_line(join_segments(starts, ends), builder.theme.foreground, 2)


RADIUS_LINKAGE = AlgorithmSpec(
    key="radius_linkage",
    name="radius linkage",
    generate_snapshots=generate_snapshots,
    phases=(LINK_PHASE, MERGE_PHASE, DONE_PHASE),
    layer_names=frozenset({"links"}),
    get_pseudocode=lambda *_: ("Link near points", "Merge linked points"),
    loop_lines=range(2),
)

# The tests

POINTS = np.array([(0, 0), (1, 0), (3, 0), (3, 1), (9, 6), (9, 7), (0, 8), (1, 8), (6, 0), (14, 1)], float)
RADII = (0.5, 1, 2, 3)
FINAL_LABELS = [0, 0, 0, 0, 2, 2, 3, 3, 0, -1]
STEP_COUNT = 10
FALSE_CLAIMS = re.compile(r"centroid|centre|nearest|inertia|\bcost\b|boundar|k-means|\bnan\b|\bk ?= ?\d", re.IGNORECASE)


def run_linkage(data=POINTS, radii=RADII, spec=RADIUS_LINKAGE):
    return run_algorithm(spec, data, LinkParameters(radii=radii))


def get_link_segments(display_list):
    return [segment for line in get_marks(display_list, "links", Line) for segment in get_segments(line)]


@pytest.fixture(scope="module")
def run():
    return run_linkage()


@pytest.fixture(scope="module")
def final_pixels(run):
    return rasterize_to_rgb(render_step(run, -1))


def test_labels_match_dbscan_at_every_radius(run):
    assert [step.phase for step in run.steps] == ["data", *["link", "merge"] * 4, "done"]
    for step, radius in zip(run.steps[2::2], RADII, strict=True):
        expected = DBSCAN(radius, min_samples=2).fit_predict(POINTS)
        assert adjusted_rand_score(step.labels, expected) == 1
        assert np.array_equal(step.labels == -1, expected == -1)
    assert run.labels.tolist() == FINAL_LABELS


def test_captions_state_only_what_the_trace_shows(run):
    assert [step.headline for step in run.steps[:3]] == ["Find the clusters", "Link near points", "Merge linked points"]
    assert [step.caption for step in run.steps[2::2]] == [
        "10 points become noise.",
        "8 points join a cluster. There are now 4 clusters.",
        "2 points change cluster. There are now 3 clusters.",
        "1 point joins a cluster.",
    ]
    assert run.steps[1].caption == "No point changes cluster."
    assert (run.steps[-1].headline, run.steps[-1].caption) == ("Result: 3 clusters", "The run stops. 1 point is noise.")
    for text in (repr(run), run.alt_text):
        assert "radius linkage on 10 points" in text and "Cluster sizes: 5, 2 and 2." in text
        assert not FALSE_CLAIMS.search(text)


def test_headline_is_the_phase_name_without_pseudocode():
    run = run_linkage(spec=replace(RADIUS_LINKAGE, get_pseudocode=lambda *_: (), loop_lines=range(0)))
    assert [step.headline for step in run.steps[1:3]] == ["Link", "Merge"]
    assert "Merge" in get_texts(render_step(run, 2))


def test_long_run_is_abbreviated_without_false_claims():
    run = run_linkage(np.arange(80).reshape(40, 2) ** 1.5, radii=tuple(range(5, 45)))
    animation = create_animation(run)
    assert animation.get_transitions(20)[-1].is_routine
    texts = [" ".join(animation.get_brief_text(step.index)) for step in run.steps]
    assert texts[20].startswith("Repeat the steps") and not FALSE_CLAIMS.search(" ".join(texts))


def test_registered_caption_generator_replaces_the_base():
    class LinkCaptionGenerator(CaptionGenerator):
        def generate_footnotes(self, context):
            return (f"The largest radius is {context.trace.parameters.radii[-1]}.",)

    spec = replace(RADIUS_LINKAGE, key="captioned_linkage")
    register_caption_generator(spec, LinkCaptionGenerator())
    assert "The largest radius is 3." in " ".join(get_texts(render_step(run_linkage(spec=spec), -1)))


def test_tables_omit_distances_and_empty_clusters(run):
    assert run.to_frame().to_dict("list") == {"x": [*POINTS[:, 0]], "y": [*POINTS[:, 1]], "cluster": FINAL_LABELS}
    assert run.summary().to_dict("index") == {
        0: pytest.approx({"size": 5, "x": 2.6, "y": 0.2}),
        2: {"size": 2, "x": 9, "y": 6.5},
        3: {"size": 2, "x": 0.5, "y": 8},
    }


@pytest.mark.parametrize(
    "use_feature",
    [
        lambda run: run.centroids,
        lambda run: run.inertia,
        lambda run: run.predict(POINTS),
        lambda run: run.table(),
        lambda run: run.widget(show="table"),
    ],
)
def test_features_that_need_centroids_raise_input_error(run, use_feature):
    with pytest.raises(kv.InputError, match=r"is for .*, but this run is from kv\.radius_linkage"):
        use_feature(run)


def test_each_step_draws_its_links_noise_and_clusters(run):
    for step in run.steps:
        display_list = render_step(run, step.index)
        assert not FALSE_CLAIMS.search(" ".join(get_texts(display_list)))
        assert not get_marks(display_list, "centroids")
        pairs = step.snapshot.model.pairs if step.index else []
        assert np.array_equal(get_link_segments(display_list), [POINTS[pair] for pair in pairs])
        markers = get_marks(display_list, "points", Markers)
        groups = [POINTS[step.point_labels == label] for label in np.unique(step.point_labels)]
        assert sorted(sort_rows(marker.xy).tolist() for marker in markers) == sorted(
            sort_rows(group).tolist() for group in groups
        )
        noise = [xy for marker in markers if marker.marker == "x" for xy in marker.xy.tolist()]
        assert noise == POINTS[step.point_labels == NOISE].tolist()


def test_layer_is_not_added_to_other_algorithms():
    assert "links" not in [layer.name for layer in render_step(kv.kmeans(POINTS, 2), -1).layers]


@pytest.mark.parametrize("suffix", ["png", "gif", "webp", "mp4"])
def test_raster_formats_show_the_result(run, final_pixels, tmp_path, suffix):
    path = run.save(tmp_path / f"run.{suffix}", size=final_pixels.shape[1::-1])
    if suffix == "png":  # a still of the result has its own layout
        final_pixels = rasterize_to_rgb(render_result_still(run))
        frames = [to_rgb_array(Image.open(path))]
    else:
        frames = read_video_frames(path)[1] if suffix == "mp4" else [pixels for pixels, _ in iter_timed_frames(path)]
        assert len(frames) >= STEP_COUNT
    assert compute_block_error(frames[-1], final_pixels) < 16


def test_document_formats_contain_every_caption(run, tmp_path):
    captions = [step.caption for step in run.steps]
    pages = read_pdf_pages(run.save(tmp_path / "run.pdf"))
    assert all(caption in text for caption, (_, text) in zip(captions, pages, strict=True))
    slides = Presentation(run.save(tmp_path / "run.pptx")).slides
    notes = [slide.notes_slide.notes_text_frame.text for slide in slides]
    assert all(caption in text for caption, text in zip(captions, notes, strict=True))
    assert "1 point is noise." in " ".join(ElementTree.parse(run.save(tmp_path / "run.svg")).getroot().itertext())


def test_csv_has_the_labels(run, tmp_path):
    rows = csv.DictReader(run.save(tmp_path / "run.csv").read_text("utf-8-sig").splitlines())
    assert [int(row["cluster"]) for row in rows] == FINAL_LABELS


def test_player_has_every_step(run, tmp_path):
    for html in (run.save(tmp_path / "run.html").read_text("utf-8"), run._repr_html_()):
        recording = str(extract_recording(html))
        assert all(step.caption in recording for step in run.steps)
        assert "k-means" not in re.findall(r"<title>.*</title>|$", html)[0]


def test_slider_shows_each_step_and_explains_a_clicked_point(run, final_pixels):
    driver = WidgetDriver(run.widget())
    assert driver.widget.slider.max == STEP_COUNT - 1
    for step in run.steps[1:]:
        driver.go("next")
        assert step.caption in driver.state["alt"]
    assert np.array_equal(decode_pixels(driver.widget.image.value)[..., :3], final_pixels)
    driver.drag_through(POINTS[-1])
    assert "The point (14, 1) is noise." in str(driver.reports[-2:])


def test_storyboard_has_a_cell_for_each_selected_step(run):
    assert len(run.storyboard().axes) > 1
    texts = " ".join(text.get_text() for text in run.storyboard([0, 3, -1]).findobj(lambda a: hasattr(a, "get_text")))
    assert all(run.steps[index].headline in texts for index in (0, 3, -1))
    assert not FALSE_CLAIMS.search(texts)


def test_step_is_drawn_on_user_axes(run):
    ax = Figure().subplots()
    run.plot(ax=ax)
    assert "Result: 3 clusters" in ax.get_title() + ax.get_title("left")


@pytest.mark.parametrize(
    "create_other",
    [lambda: kv.kmeans(POINTS, 3), lambda: run_linkage(radii=(1, 2)), lambda: [0] * 5 + [1] * 5],
    ids=["k-means", "itself", "labels"],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_compare_steps_through_it_beside_another_clustering(run, create_other, is_first, tmp_path):
    other = create_other()
    comparison = kv.compare(run, other) if is_first else kv.compare(other, run)
    texts = [repr(comparison), comparison.alt_text]
    for index in range(len(comparison.steps)):
        texts += get_texts(render_step(comparison, index, progress=0.5))
    assert not re.search(r"\bnan\b|\bcost\b", " ".join(texts))
    if not (isinstance(other, kv.Run) and other.context.has_centroids):
        assert not FALSE_CLAIMS.search(" ".join(texts))
    assert len(get_link_segments(render_step(comparison, -1))) >= len(run.steps[-1].snapshot.model.pairs)
    assert extract_recording(comparison.save(tmp_path / "comparison.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (POINTS[:, 0], {}),
        (np.column_stack([POINTS, POINTS[:, 0] / 9]), {}),
        (np.column_stack([POINTS, POINTS[:, 0] / 9]), {"view": (0, 1, 2)}),
        (POINTS, {"view": POINTS[:, ::-1]}),
        (POINTS, {"point": 0, "language": "es"}),
        (dict(zip("ABCDEFGHIJ", POINTS, strict=True)), {"size": (360, 640), "cluster_names": list("pqrs")}),
        (POINTS * 100, {}),
        (np.arange(300).reshape(150, 2) // 4 * [7, 5] % 103, {}),
        (np.arange(48, dtype=np.uint8).reshape(4, 4, 3) // 6 * 30, {}),
    ],
    ids=["line", "pca", "cube", "embedding", "point", "names", "all noise", "many clusters", "photograph"],
)
def test_other_data_and_views_draw_every_step(data, options):
    run = run_linkage(data)
    for index in range(STEP_COUNT):
        for progress in (0.5, 1):
            assert not FALSE_CLAIMS.search(" ".join(get_texts(render_step(run, index, progress, **options))))
    assert f"{len(run.labels)} points" in repr(run)
    assert run.summary()["size"].sum() == np.count_nonzero(run.labels >= 0)
