import re

import nbconvert
import numpy as np
import pytest
from nbformat import v4 as notebooks
from playwright.sync_api import expect
from support.display_lists import THEME, create_animation
from support.player import decode_base64_png, extract_recording, locate_color

import kmeans_viz as kv

pytestmark = pytest.mark.browser

SPECIAL_CHARACTERS = '</title><script>throw 1</script> "$x$" \\ {0}'
SIZES = [(375, 667), (343, 480), (375, 211), (375, 281), (667, 375), (1024, 768), (1920, 1080)]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("player")


@pytest.fixture(scope="module")
def player_path(eight_points, output_directory):
    return eight_points.save(output_directory / "player.html")


@pytest.fixture(scope="module")
def player_html(eight_points):
    return eight_points._repr_html_()


@pytest.fixture
def open_page(browser, tmp_path):
    """Return a function that opens a path or an HTML string. Any script error or network request fails the test."""
    pages, errors = [], []

    def open_page(path, size=(1024, 768), wait_for_player=True, **options):
        if isinstance(path, str):
            (tmp_path / "page.html").write_text(f"<!doctype html><meta charset=utf-8>{path}", "utf-8")
            path = tmp_path / "page.html"
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **options)
        pages.append(page)
        page.on("pageerror", errors.append)
        page.on("console", errors.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request))
        page.goto(path.as_uri())
        if wait_for_player:
            page.locator("#position").last.filter(has_text="of").wait_for(state="attached")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


def read_canvas(page):
    return decode_base64_png(page.locator("#canvas").evaluate("canvas => canvas.toDataURL()"))


def get_step_index(page):
    return int(page.get_by_role("slider").input_value())


def seek_step(page, step):
    page.get_by_role("slider").fill(str(step))
    page.locator("#player").focus()


def pause_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(60)


def get_text(page, name):
    return page.locator(f"#{name}").text_content()


def wait_for_render(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_each_step_shows_its_text_and_table_with_user_text_escaped(open_page, eight_points, output_directory):
    names = ["<i>a", '"b', "</script>"]
    page = open_page(
        eight_points.save(output_directory / "special.html", title=SPECIAL_CHARACTERS, cluster_names=names)
    )
    assert page.title() == get_text(page, "title") == SPECIAL_CHARACTERS and get_step_index(page) == 0
    assert page.locator("#ticks span").all_text_contents() == ["1", "2", "3", "4"]
    with kv.style(cluster_names=names):
        steps = eight_points.steps
    for index in (13, 3, 4, 0, 9):
        seek_step(page, index)
        assert (get_text(page, "headline"), get_text(page, "caption")) == (steps[index].headline, steps[index].caption)
        assert ("<i>a" in get_text(page, "table")) == (index > 1)


def test_tick_labels_end_within_the_scrubber(open_page, output_directory):
    run = kv.gaussian_mixture(kv.datasets.blobs(2000, 10, spread=1.5, random_state=5), 10)
    page = open_page(run.save(output_directory / "long.html", speed=20))
    right_edges = "(elements) => elements.map((element) => element.getBoundingClientRect().right)"
    timeline_right, *label_rights = page.locator("#timeline, #ticks span").evaluate_all(right_edges)
    assert label_rights and max(label_rights) <= timeline_right


def test_keyboard_navigation(open_page, player_path):
    page = open_page(player_path)
    pause_clock(page)
    keys = "ArrowLeft ArrowRight PageDown PageDown PageUp Control+End End ArrowRight ArrowLeft Home"
    for key, expected in zip(keys.split(), [0, 1, 2, 3, 2, 2, 13, 13, 12, 0], strict=True):
        previous_index = get_step_index(page)
        page.keyboard.press(key)
        if key in ("ArrowRight", "PageDown"):
            assert get_step_index(page) == min(previous_index + 1, 13), key
            seek_step(page, expected)  # past the step's other ideas
        assert get_step_index(page) == expected, key


def test_keyboard_works_after_focusing_table(open_page, player_html):
    page = open_page(player_html, (1024, 1400))
    pause_clock(page)
    seek_step(page, 5)
    for focus_table in (page.locator("#table td").first.click, lambda: page.get_by_label("Full screen").press("Tab")):
        focus_table()
        for key in ("End", "ArrowLeft", "ArrowLeft", "ArrowLeft", "Home", "ArrowRight"):
            page.keyboard.press(key)
        assert get_step_index(page) == 1
        seek_step(page, 5)


@pytest.mark.parametrize("key", ["f", "F"])
def test_full_screen_with_or_without_caps_lock(open_page, player_html, key):
    page = open_page(player_html)
    page.locator("#canvas").click()
    page.keyboard.press(key)
    expect(page.locator("#player.fixed-height:fullscreen")).to_be_visible()
    page.keyboard.press("PageDown")
    assert get_step_index(page) == 1


@pytest.mark.parametrize("motion", ["no-preference", "reduce"])
def test_next_plays_the_motion_and_stops(open_page, player_path, motion):
    page = open_page(player_path, reduced_motion=motion)
    seek_step(page, 7)
    wait_for_render(page)
    keyframe = read_canvas(page)
    pause_clock(page)
    seek_step(page, 6)
    page.keyboard.press("ArrowRight")
    page.clock.run_for(200)
    assert np.array_equal(read_canvas(page), keyframe) == (motion == "reduce")
    page.clock.run_for(20_000)
    assert get_step_index(page) == 7 and np.array_equal(read_canvas(page), keyframe)


def list_idea_texts(player_path):
    recording = extract_recording(player_path.read_text("utf-8"))
    frames = [frame for step in recording["steps"] for frame in step["frames"]]
    return [recording["texts"][frame["textIndex"]][:2] for frame in frames if frame["isKeyframe"]]


@pytest.mark.parametrize("interrupts_motion", [False, True])
def test_next_stops_at_every_idea(open_page, player_path, interrupts_motion):
    page, (_, *ideas) = open_page(player_path, (480, 400)), list_idea_texts(player_path)
    pause_clock(page)
    assert len(ideas) > 13
    for idea in ideas[:10]:
        page.keyboard.press("ArrowRight")
        if interrupts_motion and page.get_by_label("Pause").count():
            page.keyboard.press("ArrowRight")
        page.clock.run_for(20_000)
        assert [get_text(page, "headline"), get_text(page, "caption")] == idea


@pytest.mark.parametrize("size", [(1024, 768), (375, 667)])
def test_space_holds_a_motion_and_next_completes_it(open_page, player_path, size):
    page = open_page(player_path, size)
    wait_for_render(page)
    pause_clock(page)
    seek_step(page, 7)
    end = read_canvas(page)
    seek_step(page, 6)
    start = read_canvas(page)
    page.keyboard.press("ArrowRight")
    page.clock.run_for(250)
    held = read_canvas(page)
    page.keyboard.press(" ")
    page.clock.run_for(20_000)
    assert np.array_equal(read_canvas(page), held)
    assert not np.array_equal(held, start) and not np.array_equal(held, end)
    page.keyboard.press("ArrowRight")
    page.clock.run_for(20_000)
    assert get_step_index(page) == 7 and np.array_equal(read_canvas(page), end)


def test_table_is_hidden_beside_another_start(open_page, output_directory):
    run = kv.kmeans(kv.datasets.exercise(), 3)
    page, visibilities = open_page(run.save(output_directory / "restart.html"), reduced_motion="reduce"), []
    pause_clock(page)
    seek_step(page, len(run.steps) - 2)
    transitions = create_animation(run).get_transitions(len(run.steps) - 1)
    for _ in transitions:
        page.keyboard.press("ArrowRight")
        page.clock.run_for(20_000)
        visibilities.append(page.locator("#table table").first.is_visible())
    assert visibilities == ["another" not in transition.name for transition in transitions] and not all(visibilities)


@pytest.mark.parametrize(
    ("suffix", "system", "dark"),
    [
        ("", "dark", False),
        ("?theme=dark", "light", True),
        ("#theme=light", "dark", False),
        ("?theme=system", "dark", True),
    ],
)
def test_cross_origin_iframe_has_the_theme_in_its_address(open_page, player_path, suffix, system, dark):
    html = f'<iframe src="{player_path.as_uri()}{suffix}" width=800 height=450></iframe>'
    player = open_page(html, wait_for_player=False, color_scheme=system).frame_locator("iframe")
    expect(player.locator("#player")).to_have_css("background-color", re.compile(r"\(\d\d," if dark else r"\(255,"))


def test_transparent_background_reaches_canvas_and_player(open_page, eight_points, output_directory):
    page = open_page(eight_points.save(output_directory / "transparent.html", background="transparent"))
    wait_for_render(page)
    expect(page.locator("#player")).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    assert page.locator("#canvas").evaluate("canvas => canvas.getContext('2d').getImageData(0, 0, 1, 1).data[3]") == 0


def test_play_follows_the_speed_pauses_and_ends_on_the_result(open_page, player_path, eight_points):
    page, reached = open_page(player_path, (480, 400)), []
    pause_clock(page)
    for _ in range(2):
        seek_step(page, 4)
        page.keyboard.press(" ")
        page.clock.run_for(8000)
        page.keyboard.press(" ")
        reached.append(get_step_index(page))
        page.clock.run_for(8000)
        assert get_step_index(page) == reached[-1]
        for _ in range(2):
            page.locator("#speed").dispatch_event("click")
    assert 4 < reached[0] < reached[1]
    page.keyboard.press(" ")
    page.clock.run_for(120_000)
    assert get_text(page, "caption") == eight_points.steps[-1].caption
    expect(page.get_by_label("Play", exact=True)).to_be_visible()


@pytest.mark.parametrize("size", [(1024, 768), (375, 667)])
def test_predict_hides_step_then_shows_guess_and_answer(open_page, output_directory, size):
    run = kv.kmeans([(0, 0), (0, 1), (3, 9), (10, 9), (10, 4)], init=[(0, 0.5), (3, 9)])
    page, color = (
        open_page(run.save(output_directory / "guess.html", hide=["points", "table"]), size),
        THEME.get_color(1).light,
    )
    pause_clock(page)
    seek_step(page, 4)
    expected = read_canvas(page)
    seek_step(page, 3)
    before = read_canvas(page)
    page.keyboard.press("p")
    page.keyboard.press("ArrowRight")
    page.clock.run_for(5000)
    assert get_step_index(page) == 3 and get_text(page, "headline") == "Where will centroid 1 move?"
    assert np.array_equal(read_canvas(page), before)

    shape = np.array(before.shape[1::-1])
    answer = locate_color(expected, color) * shape
    guess = answer + np.array([-10, 70])
    page.locator("#canvas").click(position={"x": guess[0], "y": guess[1]})
    rows, columns = np.nonzero((read_canvas(page) != before).any(axis=2))
    assert np.hypot(columns.mean() - guess[0], rows.mean() - guess[1]) < 3

    page.get_by_role("button", name="Show").click()
    page.clock.run_for(20_000)
    for _ in create_animation(run).get_transitions(4)[1:]:
        page.keyboard.press("ArrowRight")
        page.clock.run_for(20_000)
    rows, columns = np.nonzero((read_canvas(page) != expected).any(axis=2))
    assert get_step_index(page) == 4 and rows.max() > guess[1] and answer[1] < rows.min() < answer[1] + 30

    page.keyboard.press(" ")
    page.clock.run_for(60_000)
    assert get_step_index(page) == 4 and get_text(page, "headline") == "What happens next?"


def test_only_focused_player_handles_keys_and_page_keys_propagate_at_ends(open_page, player_html):
    listener = "<script>receivedKeys = []; document.onkeydown = event => { receivedKeys.push(event.key) }</script>"
    page = open_page(f"<input id=cell>{player_html}{player_html}{listener}")
    pause_clock(page)
    page.locator("#cell").press("ArrowRight")
    page.get_by_label("Next step").last.click()
    for key in ("PageDown", "Home", "PageUp", "End", "PageDown", "PageUp"):
        page.keyboard.press(key)
    assert page.locator("#position").all_text_contents() == ["Step 0 of 13", "Step 12 of 13"]
    assert page.evaluate("receivedKeys") == ["ArrowRight", "PageUp", "PageDown"]


def test_page_down_at_end_moves_focus_out_of_iframe(open_page, player_path):
    listener = "<script>receivedKeys = []; document.onkeydown = event => { receivedKeys.push(event.key) }</script>"
    page = open_page(
        f'<iframe src="{player_path.as_uri()}" width=800 height=450></iframe>{listener}', wait_for_player=False
    )
    page.frame_locator("iframe").locator("#canvas").click()
    for key in ("End", "PageDown"):
        page.keyboard.press(key)
    page.wait_for_function("document.activeElement === document.body")
    page.keyboard.press("PageDown")
    assert page.evaluate("receivedKeys") == ["PageDown"]


def test_text_controls_and_canvas_fit_every_viewport(open_page, player_path, eight_points):
    page = open_page(player_path, device_scale_factor=2)
    seek_step(page, max(eight_points.steps, key=lambda step: len(step.caption)).index)
    for width, height in SIZES:
        page.set_viewport_size({"width": width, "height": height})
        wait_for_render(page)
        buttons = [button.bounding_box() for button in page.get_by_role("button").all()]
        canvas, text_box = (page.locator(name).bounding_box() for name in ("#canvas", "#text"))
        for box in [*buttons, canvas, text_box, page.get_by_role("slider").bounding_box()]:
            assert min(box["x"], box["y"]) >= 0 and min(box["width"], box["height"]) >= 39.5, (width, height)
            assert box["x"] + box["width"] <= width + 0.5 and box["y"] + box["height"] <= height + 0.5, (width, height)
        assert len({round(box["y"]) for box in buttons}) == 1
        assert text_box["y"] + text_box["height"] <= buttons[0]["y"]
        assert page.locator("#caption").evaluate("text => parseFloat(getComputedStyle(text).fontSize)") >= 12
        pixels = page.locator("#canvas").evaluate("canvas => [canvas.width, canvas.height]")
        assert pixels == pytest.approx([2 * canvas["width"], 2 * canvas["height"]], abs=1.5)
        min_fraction = 0.4 if width == 667 else 0.52  # there, the table beside it needs the width for its answers
        assert canvas["width"] > min_fraction * width and canvas["height"] > 0.35 * height, (width, height)


def test_canvas_box_is_constant_across_steps(open_page, player_path):
    page, boxes = open_page(player_path, (375, 667)), []
    for step in range(14):
        seek_step(page, step)
        boxes.append(page.locator("#canvas").bounding_box())
    assert all(box == boxes[0] for box in boxes)


def test_long_table_keeps_scroll_position_and_shows_current_rows(open_page, output_directory):
    run = kv.kmeans(kv.datasets.blobs(30).round(), 3)
    page = open_page(run.save(output_directory / "long.html"))
    seek_step(page, 2)
    pane = page.locator("#table")
    pane.evaluate("pane => pane.scrollTop = 40")
    seek_step(page, 5)
    assert pane.evaluate("pane => pane.scrollTop") == 40
    for step in run.steps:
        if step.phase == "update" or (step.phase == "assign" and step.iteration > 1 and len(step.changed)):
            seek_step(page, step.index)
            expect(page.locator("#table [aria-current]").first).to_be_in_viewport(ratio=0.8)


@pytest.mark.parametrize(
    ("host", "system", "dark"),
    [
        ("", "dark", False),
        ("<meta name=color-scheme content='light dark'>", "dark", True),
        ("<meta name=color-scheme content='light dark'>", "light", False),
        ("<body style='background:oklch(.2 0 0)'>", "light", True),
        ("<body style='background:#111'><div style='background:white'>", "dark", False),
        ("<body data-jp-theme-light=false>", "light", True),
        ("<body class=vscode-dark>", "light", True),
        ("<html theme=dark>", "light", True),
    ],
)
def test_follows_the_page_into_dark_mode(open_page, player_html, host, system, dark):
    page = open_page(host + player_html, (400, 600), color_scheme=system)
    wait_for_render(page)
    assert (read_canvas(page)[0, 0].max() < 60) == dark


def test_dark_mode_can_change_unless_a_theme_is_given(open_page, player_path, eight_points, output_directory):
    for path, follows in [
        (player_path, True),
        (eight_points.save(output_directory / "light.html", 3, theme="light"), False),
    ]:
        page = open_page(path, (400, 600))
        page.emulate_media(color_scheme="dark")
        wait_for_render(page)
        assert (read_canvas(page)[0, 0].max() < 60) == follows


def test_delta_encoded_density_image_equals_full_image(open_page, output_directory):
    run = kv.kmeans(kv.datasets.blobs(9000), 3, max_iter=3)
    pages = [
        open_page(run.save(output_directory / f"dense-{first}.html", steps=slice(first, 10)), (700, 500))
        for first in (0, 9)
    ]
    seek_step(pages[0], 9)
    for page in pages:
        page.locator("#canvas").evaluate("canvas => canvas.style = 'width: 700px; height: 300px'")
        wait_for_render(page)
    assert np.array_equal(*map(read_canvas, pages))


def test_poster_is_shown_without_javascript(open_page, player_path, eight_points):
    page = open_page(player_path, wait_for_player=False, java_script_enabled=False)
    assert page.get_by_alt_text(eight_points.alt_text).bounding_box()["width"] == 960
    assert not page.inner_text("body").strip()


def test_sanitized_notebook_shows_alt_text_and_hides_script(open_page, eight_points):
    output = notebooks.new_output("display_data", eight_points._repr_mimebundle_())
    notebook = notebooks.new_notebook(cells=[notebooks.new_code_cell("run", outputs=[output])])
    offline = dict.fromkeys(["mathjax_url", "require_js_url", "mermaid_js_url"], "data:,")
    html, _ = nbconvert.HTMLExporter(sanitize_html=True, **offline).from_notebook_node(notebook)
    output_area = open_page(html, wait_for_player=False, java_script_enabled=False).locator(".jp-OutputArea-output")
    assert eight_points.alt_text in output_area.inner_text() and output_area.bounding_box()["height"] < 120
