"""The widgets in a real JupyterLab on a laptop's screen, judged by the kernel's state and by what the page shows."""

import pytest
from lab import evaluate_in_kernel, execute_command, serve_lab
from support.browser import open_loopback_page, wait_until
from support.gesture_tests import GestureTests
from support.widget_drivers import BrowserDriver

pytestmark = pytest.mark.browser

CELLS = [
    "import kmeans_viz as kv\nground = kv.playground()\nground",
    "run = kv.kmeans(kv.datasets.blobs(), k=4)\nstepper = run.widget()\nstepper",
    "over_k = kv.choose_k(kv.datasets.blobs(), [2, 3, 4, 5], n_init=2).widget()\nover_k",
    "cube = kv.kmeans(__import__('numpy').random.default_rng(0).random((99, 3)), 3).widget(view=(0, 1, 2))\ncube",
]
ARE_CONTROLS_VISIBLE = """root => [...root.querySelectorAll("canvas, button, select, input, .noUi-handle")]
  .filter(part => part.offsetParent)
  .every(part => {
    const [box, whole] = [part.getBoundingClientRect(), root.getBoundingClientRect()];
    const above = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    return box.bottom <= whole.bottom && box.right <= whole.right && root.contains(above);
  })"""


@pytest.fixture(scope="module")
def lab():
    with serve_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def page(browser, lab):
    with open_loopback_page(browser, 1366, 650) as page:
        lab.run(page, "widgets", CELLS)
        yield page
        assert page.errors == []


def show_widget(page, cell, plane=".kv-plane"):
    widget = BrowserDriver(page, page.locator(".jp-CodeCell").nth(cell).locator(".kv-widget"), plane)
    page.evaluate("cell => jupyterapp.shell.currentWidget.content.scrollToItem(cell).then(() => 0)", cell)
    widget.scroll_into_view()
    return widget


@pytest.fixture
def ground(page):
    return show_widget(page, 0)


@pytest.fixture
def stepper(page):
    widget = show_widget(page, 1, ".kv-sheet")
    evaluate_in_kernel(page, "setattr(stepper.slider, 'value', 0)")
    widget.wait_for_text("Find k = 4 clusters")
    return widget


class TestInANotebook(GestureTests):
    pass


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_each_widget_fits_and_follows_theme(page, theme):
    execute_command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
    wait_until(lambda: page.locator("body").get_attribute("data-jp-theme-name") == f"JupyterLab {theme}")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    for cell in range(len(CELLS)):
        widget = show_widget(page, cell, ".kv-sheet")
        wait_until(lambda widget=widget: (widget.pixels().mean() < 100) == (theme == "Dark"))
        output = page.locator(".jp-CodeCell").nth(cell).locator(".jp-OutputArea")
        assert output.bounding_box()["height"] <= 520 and widget.sheet.bounding_box()["height"] > 400
        assert widget.root.evaluate(ARE_CONTROLS_VISIBLE)


def test_dragging_slider_colors_points_without_layout_shift(stepper, page):
    wait_until(lambda: stepper.measure_color_fraction(0) == 0)
    stepper.root.locator(".noUi-handle").hover()
    before = stepper.root.bounding_box()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"], before["y"] + 430, steps=10)
    page.mouse.up()
    stepper.wait_for_text("Result")
    assert evaluate_in_kernel(page, "stepper.slider.value == len(run.steps) - 1")
    wait_until(lambda: stepper.measure_color_fraction(0) > 0.002)
    assert stepper.root.bounding_box() == before


def test_keys_and_buttons_move_slider_even_after_checkbox(stepper, page):
    stepper.button("Next").click()
    stepper.control("trails").click()
    page.keyboard.press("ArrowRight")
    wait_until(lambda: stepper.root.locator(".widget-readout").inner_text() == "2")
    page.keyboard.press("End")
    stepper.wait_for_text("Result")
    stepper.click(0.39, 0.66)
    stepper.root.get_by_text("belongs to cluster").wait_for()
    page.keyboard.press("Escape")
    stepper.root.get_by_text("Click a point").wait_for()
    over_k = show_widget(page, 2)
    over_k.button("End").click()
    wait_until(lambda: evaluate_in_kernel(page, "over_k.slider.value") == 5)


def test_drag_rotates_cube_and_double_click_resets_it(page):
    cube = show_widget(page, 3)
    initial_pixels = cube.pixels()
    cube.drag((0.4, 0.5), (0.6, 0.6))
    wait_until(lambda: abs(cube.pixels() - initial_pixels).mean() > 2)
    page.mouse.dblclick(*cube.at(0.03, 0.05))
    wait_until(lambda: abs(cube.pixels() - initial_pixels).mean() < 0.1)


def test_busy_kernel_gets_only_newest_position(ground, page):
    ground.button("Centroids").click()
    ground.button("Clear").click()
    ground.wait_for_text("no centroids")
    slow = "lambda *_: seen.append(__import__('time').sleep(0.3))"
    evaluate_in_kernel(page, f"[seen := [], slow := {slow}, ground.front_end.on_msg(slow)][2]")
    page.mouse.move(*ground.at(0.2, 0.2))
    page.mouse.down()
    ground.sheet.evaluate(
        """(sheet, [x, y]) => {
          for (let i = 200; i >= 0; i--) {
            sheet.dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, clientX: x - i, clientY: y }));
          }
        }""",
        ground.at(0.9, 0.9),
    )
    wait_until(lambda: ground.has_centroid(0, 0.9, 0.9))
    messages = evaluate_in_kernel(page, "[ground.front_end.on_msg(slow, remove=True), len(seen)][1]")
    page.mouse.up()
    assert messages <= 6


def test_menus_and_sliders_keep_their_keys(page, ground):
    get_active_cell = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    for selector, key in [(".kv-data input[type=range]", "ArrowUp"), (".kv-algorithm select", "ArrowDown")]:
        control = ground.root.locator(selector).first
        control.focus()
        value, active_cell = control.input_value(), page.evaluate(get_active_cell)
        page.keyboard.press(key)
        wait_until(lambda control=control, value=value: control.input_value() != value, 10)
        assert page.evaluate(get_active_cell) == active_cell


# These come last, in this order: they run the first cell again, and then end the kernel.


def test_drawing_is_restorable_after_cell_is_rerun(ground, page):
    ground.button("Spray").click()
    ground.drag((0.2, 0.2), (0.4, 0.2))
    ground.wait_for_text("Spray points")
    drawn = ground.csv()
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 0")
    execute_command(page, "notebook:run-cell")
    ground.button("Bring back the last drawing").click()
    assert ground.csv() == drawn and evaluate_in_kernel(page, "len(ground.points)") == len(drawn) - 1 > 300


def test_kernel_restart_keeps_frame_and_shows_warning(ground, page):
    execute_command(page, "docmanager:save")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => 0)")
    for cell in range(len(CELLS)):
        widget = show_widget(page, cell, ".kv-sheet")
        widget.root.get_by_text("The kernel has stopped. Run this cell again").wait_for()
        assert widget.pixels().std() > 10


def test_reopened_notebook_shows_still_image_and_advice(page, lab):
    lab.open(page, "widgets")
    cell = page.locator(".jp-CodeCell").first
    cell.get_by_text("Run the cell to use the controls").wait_for()
    error = cell.get_by_text("model not found")
    error.wait_for(state="attached")
    assert not error.is_visible()
    assert "Result" in cell.locator("img").get_attribute("alt") and BrowserDriver(page, cell, "img").pixels().std() > 10
