import shutil

import numpy as np
import pytest
from support.display_lists import THEME, create_animation
from support.firefox import open_firefox_tab
from support.player import decode_base64_png, locate_color

pytestmark = pytest.mark.browser

RIGHT, END = "\ue014", "\ue010"  # WebDriver's key codes


def select_element(name):
    return f'document.querySelector("[data-recording]").shadowRoot?.getElementById("{name}")'


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("Firefox is not on PATH")
    with open_firefox_tab(executable, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture(scope="module")
def player_path(eight_points, tmp_path_factory):
    return eight_points.save(tmp_path_factory.mktemp("player") / "player.html", speed=20, theme="light")


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (375, 667), (375, 211)])
def test_navigation_prediction_and_layout_in_firefox(tab, player_path, eight_points, width, height):
    def get_box(name):
        return tab.evaluate(f"{select_element(name)}.getBoundingClientRect()")

    def read_canvas():
        return decode_base64_png(tab.evaluate(f"{select_element('canvas')}.toDataURL()"))

    def wait_for_step(index):
        tab.wait_until(f"{select_element('caption')}?.textContent === {eight_points.steps[index].caption!r}")

    tab.open(player_path, width, height)
    wait_for_step(0)
    for index in (1, 2, 3):
        for _ in create_animation(eight_points).get_transitions(index):
            tab.press(RIGHT)
            tab.wait_until(f"{select_element('play')}.ariaLabel === 'Play'")
        wait_for_step(index)
    canvas, before = get_box("canvas"), read_canvas()
    assert before.shape[1::-1] == pytest.approx((canvas["width"], canvas["height"]), abs=1)
    assert canvas["width"] > 0.52 * width and canvas["height"] > 0.35 * height
    for name in ("text", "back", "fullscreen"):
        assert get_box(name)["right"] <= width + 0.5 and get_box(name)["bottom"] <= height + 0.5
    assert get_box("back")["top"] == get_box("fullscreen")["top"]

    # Cluster 0 is at the top left, and cluster 1 lower and to the right.
    first, second = (locate_color(before, THEME.get_color(cluster).light) for cluster in (0, 1))
    assert (first < second).all()
    tab.press("p")
    tab.press(RIGHT)
    guess = second * before.shape[1::-1] + (20, 20)
    tab.click(canvas["left"] + guess[0], canvas["top"] + guess[1])
    rows, columns = np.nonzero((read_canvas() != before).any(axis=2))
    assert np.hypot(columns.mean() - guess[0], rows.mean() - guess[1]) < 4
    tab.press(END)
    wait_for_step(-1)
    assert not tab.errors
