import re
from html import unescape

import numpy as np
import pytest
from sklearn.datasets import load_sample_image
from support.display_lists import create_animation
from support.graphics import FrameKey
from support.player import decode_base64_png, extract_recording

import kmeans_viz as kv
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.export import player


@pytest.fixture(scope="module")
def bundle(default_run):
    return default_run._repr_mimebundle_()


@pytest.fixture
def record_player(tmp_path):
    return lambda result, **options: extract_recording(result.save(tmp_path / "a.html", **options).read_text("utf-8"))


def list_captions(recording):
    return [recording["texts"][step["frames"][-1]["textIndex"]][1] for step in recording["steps"]]


def list_parts(recording):
    return [part for step in recording["steps"] for frame in step["frames"] for part in frame.get("add", {}).values()]


def get_panel_boxes(recording):
    (page,) = [part for part in list_parts(recording) if isinstance(part, dict)]
    return {panel["name"]: panel["box"] for panel in page["panels"]}


def test_default_player_is_small(bundle):
    assert sum(len(part.encode()) for part in bundle.values()) <= 200_000


def test_html_contains_poster_and_alt_text(default_run, bundle):
    png, alt = re.search(r'<img src="data:image/png;base64,([^"]+)" alt="([^"]+)"', bundle["text/html"]).groups()
    assert png == bundle["image/png"] and unescape(alt) == default_run.alt_text
    animation = create_animation(default_run)
    poster = Rasterizer().rasterize_frame(animation.create_scene().render_frame(animation.poster))[..., :3]
    assert np.abs(decode_base64_png(png) - poster).mean() < 1.5 and (decode_base64_png(png)[0] == 255).all()


def test_repr_html_is_same_player_with_doctype(default_run, bundle):
    assert default_run._repr_html_() == "<!doctype html>" + bundle["text/html"]


def test_text_is_html_and_plot_keeps_its_size(record_player):
    run = kv.kmeans(np.random.default_rng(0).normal(size=(40, 4)), 2, n_init=2)
    recording = record_player(run, title="Ours", captions={1: "My own"})
    assert list_captions(recording) == [{1: "My own"}.get(step.index, step.caption) for step in run.steps]
    assert recording["title"] == "Ours" and recording["notes"] == " ".join(run.context.footnotes) != ""
    assert not {"title", "headline", "caption", "notes"} & set(get_panel_boxes(recording))
    (plot_box,) = [
        panel.box
        for panel in create_animation(run, title="Ours").create_scene().render_frame(FrameKey(0)).panels
        if panel.extent
    ]
    assert get_panel_boxes(recording)["plane"][2:] == pytest.approx(plot_box[2:], abs=8)

    hidden = record_player(run, hide=["caption", "notes"])
    assert not any(list_captions(hidden)) and not hidden["notes"]


@pytest.mark.parametrize("options", [{"size": (200, 200), "text_size": 2, "title": "A title"}, {"size": (2000, 200)}])
def test_smallest_pages_keep_a_plot(record_player, default_run, options):
    assert min(get_panel_boxes(record_player(default_run, steps=[2, 3], **options))["plane"][2:]) > 40


def test_position_labels_match_selected_steps(record_player, default_run):
    def get_end_positions(recording):
        return [recording["steps"][index]["position"] for index in (0, -1)]

    last, choice = len(default_run.steps) - 1, kv.choose_k(kv.datasets.blobs(40), range(2, 6))
    assert get_end_positions(record_player(default_run)) == [f"Step 0 of {last}", f"Step {last} of {last}"]
    assert get_end_positions(record_player(default_run, steps=slice(1, 5))) == ["1 of 4", "4 of 4"]
    assert get_end_positions(record_player(choice)) == ["1 of 5", "5 of 5"]
    assert unescape(re.search(r' alt="([^"]+)"', choice._repr_html_())[1]) == choice.alt_text


def test_question_names_centroid_with_largest_shift(record_player, eight_points):
    for step, output in zip(eight_points.steps, record_player(eight_points, first_cluster=1)["steps"], strict=True):
        assert bool(output["question"]) == (step.phase == "update")
        if output["question"]:
            furthest = np.linalg.norm(step.centroids - step.previous.centroids, axis=1).argmax()
            assert output["question"]["text"] == f"Where will centroid {furthest + 1} move?"
    # The question for step 7 refers to step 6, which is not selected.
    assert not any(step["question"] for step in record_player(eight_points, steps=[2, 7])["steps"])


def test_long_run_keeps_every_step_and_the_motion_at_its_ends(record_player):
    run = kv.kmeans(np.linspace(0, 1, 600), init=np.linspace(0, 0.01, 5))
    recording = record_player(run, size=(200, 200), hide="axes")
    assert len(run.steps) > 90 and list_captions(recording) == [step.caption for step in run.steps]
    counts = [len(step["frames"]) for step in recording["steps"]]
    assert counts[2] > 1 and counts[-3] > 1 and counts[len(counts) // 2] == 1


@pytest.fixture(scope="module")
def long_mixture():
    return kv.gaussian_mixture(kv.datasets.blobs(2000, 10, spread=1.5, random_state=5), 10, max_iter=100)


def test_costly_run_is_bounded_and_says_what_it_omits(long_mixture):
    html, steps = long_mixture._repr_html_(), long_mixture.steps
    recording = extract_recording(html)
    indices = [int(step["position"].split()[1]) for step in recording["steps"]]
    assert len(html) < 1_500_000 and list_captions(recording) == [steps[index].caption for index in indices]
    assert indices[:8] == list(range(8)) and indices[-1] == len(steps) - 1 and np.diff(indices).max() < len(steps) / 4
    assert f"shows {len(indices)} of the {len(steps)} steps. To see every step, use .widget()." in recording["notes"]
    for step, gap in zip(recording["steps"][1:], np.diff(indices), strict=True):
        assert gap == 1 or (step["question"] is None and all(frame["isKeyframe"] for frame in step["frames"]))


def test_selected_and_captioned_steps_are_never_omitted(record_player, default_run, monkeypatch):
    for name in ("INITIAL_BUDGET", "MAX_BUDGET"):
        monkeypatch.setattr(f"kmeans_viz.web.recording.{name}", 0)
    captioned = record_player(default_run, captions={12: "Look here."}, hide="notes")
    assert list_captions(captioned)[8:] == ["Look here.", default_run.steps[-1].caption]
    assert captioned["notes"] == "This player shows 10 of the 17 steps."
    selection = record_player(default_run, steps=slice(1, None))
    assert len(selection["steps"]) == 16 and not selection["notes"]


def test_photograph_does_not_use_up_the_budget():
    run = kv.kmeans(load_sample_image("flower.jpg"), 8, max_iter=15)
    assert len(extract_recording(run._repr_html_())["steps"]) == len(run.steps)


@pytest.mark.parametrize("terminal", [True, False])
def test_ipython_builds_one_player_for_a_notebook_and_none_for_a_terminal(eight_points, monkeypatch, terminal):
    ipython = pytest.importorskip("IPython")
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.terminal.interactiveshell import TerminalInteractiveShell
    from traitlets.config import Config

    shell_class = TerminalInteractiveShell if terminal else InteractiveShell
    shell = shell_class(config=Config(HistoryManager={"enabled": False}), user_ns={})
    calls, render_player = [], player._render_player
    monkeypatch.setattr(ipython, "get_ipython", lambda: shell)
    monkeypatch.setattr(
        player, "_render_player", lambda *args, **kwargs: calls.append(1) or render_player(*args, **kwargs)
    )
    output, _ = shell.display_formatter.format(eight_points)
    assert set(output) == ({"text/plain"} if terminal else {"text/plain", "text/html", "image/png"})
    assert len(calls) == (0 if terminal else 1)
