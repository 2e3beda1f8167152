"""The saved page in Chromium, with Pyodide served on loopback. No other host can be reached."""

import numpy as np
import pandas as pd
import pytest
from support.browser import fetch_pyodide, open_loopback_page, serve_directory, wait_until
from support.gesture_tests import GestureTests
from support.widget_drivers import BrowserDriver, decode_pixels

import kmeans_viz as kv

pytestmark = pytest.mark.browser
LOAD_TIMEOUT_MS = 180_000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    (directory / "our python").symlink_to(fetch_pyodide())
    with serve_directory(directory) as server:
        server.directory = directory
        yield server


def wait_for_python(page):
    main = page.locator("main:not([data-python=loading])[data-python]")
    main.wait_for(timeout=LOAD_TIMEOUT_MS)
    assert main.get_attribute("data-python") == "ready"
    return BrowserDriver(page, main)


@pytest.fixture(scope="module")
def ground(browser, site):
    kv.playground().save(site.directory / "blobs.html", runtime="our python")
    with open_loopback_page(browser, 1000, 520) as page:
        page.goto(f"{site.address}blobs.html")
        yield wait_for_python(page)
        assert page.errors == page.strayed == []


class TestOnAPage(GestureTests):
    def test_page_fits_and_requests_only_the_runtime(self, fresh, site):
        assert fresh.page.evaluate("document.documentElement.scrollHeight") <= 520
        assert {method for method, path in site.requests if not path.endswith(".whl")} == {"GET"}
        assert {method for method, path in site.requests if path.endswith(".whl")} <= {"HEAD", "GET"}
        assert all(path.endswith(".html") or path.startswith("/our%20python/") for _, path in site.requests)
        assert not any("?" in path for _, path in site.requests)

    def test_every_algorithm_runs_and_its_controls_fit(self, fresh):
        steps = {
            "fuzzy_cmeans": "nearer",
            "gaussian_mixture": "likely",
            "kmedoids": "medoid",
            "minibatch_kmeans": "batch",
        }
        for algorithm, word in steps.items():
            fresh.control("algorithm").select_option(algorithm)
            fresh.drag((0.1, 0.1), (0.15, 0.2))
            fresh.wait_for_text(word)
            assert fresh.root.locator(".kv-side").evaluate("side => side.scrollHeight <= side.clientHeight")
        for algorithm, control in {"agglomerative": "linkage", "dbscan": "eps"}.items():
            fresh.control("algorithm").select_option(algorithm)
            fresh.control(control).wait_for()
            fresh.wait_for_text("Result")
            assert fresh.root.locator(".kv-side").evaluate("side => side.scrollHeight <= side.clientHeight")
        fresh.control("algorithm").select_option("kmeans")


def draw_stroke(driver, height):
    driver.button("Spray").click()
    driver.drag((0.6, height), (0.9, height))
    return driver.csv()


def test_drawing_survives_a_closed_tab_and_a_link_does_not_replace_it(browser, site):
    kv.playground(kv.datasets.blobs(20)).save(site.directory / "stored.html", runtime="our python")
    with open_loopback_page(browser, 1000, 520, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(f"{site.address}stored.html")
        driver = wait_for_python(page)
        initial, linked = driver.csv(), draw_stroke(driver, 0.2)
        driver.button("Copy link").click()
        driver.root.get_by_text("The link was copied").wait_for()
        link = page.evaluate("navigator.clipboard.readText()")
        assert np.array_equal(kv.playground(link).points, np.loadtxt(linked[1:], delimiter=","))
        with page.expect_download() as download:
            driver.button("Save board").click()
        driver.button("Start again").click()
        assert driver.csv() == initial
        own = draw_stroke(driver, 0.8)
        assert page.errors == page.strayed == []

        tab = page.context.new_page()
        page.close()
        tab.goto(link)
        driver = wait_for_python(tab)
        assert driver.csv() == linked and tab.url == f"{site.address}stored.html"
        driver.button("Undo").click()
        assert driver.csv() == own
        for content, is_valid in [(b"<b>damaged", False), (download.value.path().read_bytes(), True)]:
            with tab.expect_file_chooser() as chooser:
                driver.button("Open board").click()
            chooser.value.set_files({"name": "board.json", "mimeType": "application/json", "buffer": content})
            driver.root.get_by_text("Nothing was changed").wait_for(state="hidden" if is_valid else "visible")
            assert driver.csv() == (linked if is_valid else own)
        assert not any("board" in path for _, path in site.requests)


def test_page_asks_before_leaving_only_while_storage_is_full(ground):
    page, is_asking = ground.page, "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    page.evaluate("""() => {
        window.originalPut = IDBObjectStore.prototype.put;
        IDBObjectStore.prototype.put = () => { throw new DOMException("Full", "QuotaExceededError"); };
    }""")
    draw_stroke(ground, 0.2)
    ground.root.get_by_text("cannot store your work").wait_for()
    assert page.evaluate(is_asking)
    page.evaluate("() => { IDBObjectStore.prototype.put = originalPut; }")
    draw_stroke(ground, 0.3)
    ground.root.get_by_text("cannot store your work").wait_for(state="hidden")
    wait_until(lambda: not page.evaluate(is_asking))


def test_stalled_download_is_reported(browser, site):
    kv.playground([]).save(site.directory / "stalled.html", runtime="our python")
    with open_loopback_page(browser, 900, 560) as page:
        pending_routes = []
        page.context.route("**/pyodide.mjs", lambda route: pending_routes.append(route))
        page.clock.install()
        page.goto(f"{site.address}stalled.html")
        page.get_by_text("Loading Python").wait_for()
        page.clock.fast_forward(30_000)
        page.get_by_text("The download of Python has stopped").wait_for()
        for route in pending_routes:
            route.abort()


def test_file_on_a_phone_loads_with_the_saved_data_initialization_and_options(browser, site, tmp_path):
    rng = np.random.RandomState(0)
    frame = pd.DataFrame(rng.normal(size=(30, 2)) * (1, 50), columns=["</script>", "pay $"])
    playground = kv.playground(frame, 3, init="k-means++", random_state=7, standardize=True, objective="WCSS")
    path = playground.save(tmp_path / "own.html", runtime=f"{site.address}our%20python")
    with open_loopback_page(browser, 375, 667, is_mobile=True, color_scheme="dark") as page:
        page.goto(path.as_uri())
        page.locator("progress").wait_for()
        driver = wait_for_python(page)
        assert decode_pixels(page.screenshot())[0, 0].max() < 100
        assert driver.pixels().mean() < 100 and page.evaluate("document.documentElement.scrollWidth") == 375
        assert sum(driver.button("Inspect").bounding_box()[part] for part in ("y", "height")) < 520
        driver.button("End").click()
        driver.wait_for_text("Result")
        assert (
            playground.run.context.translator.format_number(playground.run.inertia)
            in driver.root.locator(".kv-outcomes").inner_text()
        )
        assert "<table" in driver.root.locator(".kv-table").inner_html()
        driver.button("Clear").click()
        driver.wait_for_text("no centroids")
        driver.touch_drag((0.3, 0.3), (0.6, 0.6))
        driver.wait_for_text("Try to make the WCSS as low")
        assert np.array_equal(np.loadtxt(driver.csv()[1:], delimiter=","), frame)
        assert page.errors == page.strayed == []


@pytest.mark.parametrize("missing", ["pyodide.mjs", "pyodide.asm.wasm"])
def test_framed_page_without_python_reports_it_and_replays_the_run(browser, tmp_path, missing):
    (tmp_path / "py").mkdir()
    playground = kv.playground(k=4)
    with serve_directory(tmp_path) as server, open_loopback_page(browser, 900, 560) as page:
        for file in fetch_pyodide().iterdir():
            if file.name != missing:
                (tmp_path / "py" / file.name).symlink_to(file)
        playground.save(tmp_path / "page.html", runtime=f"{server.address}py")
        frame = '<iframe src="page.html" width="860" height="520" sandbox="allow-scripts allow-downloads"></iframe>'
        (tmp_path / "blog.html").write_text(frame)
        page.goto(f"{server.address}blog.html")
        driver = BrowserDriver(page, page.frame_locator("iframe").locator("main"), ".kv-sheet")
        driver.root.get_by_text("Python could not be loaded").wait_for()
        wait_until(lambda: int(driver.control("step").input_value()) > 2)  # it plays by itself
        driver.button("End").click()
        driver.wait_for_text("Result: 4 clusters")
        wait_until(lambda: driver.measure_color_fraction(3) > 0.001)
        page.keyboard.press("Home")
        driver.wait_for_text("Find k = 4 clusters")
        assert driver.button("New start").is_disabled()
        assert np.array_equal(np.loadtxt(driver.csv()[1:], delimiter=","), playground.points)
        assert page.strayed == []


def test_file_url_explains_why_it_cannot_load_a_runtime_directory(browser, tmp_path):
    path = kv.playground([]).save(tmp_path / "blank.html", runtime="python")
    with open_loopback_page(browser, 900, 560) as page:
        page.goto(path.as_uri())
        page.get_by_text("Put both on a web server").wait_for()
        assert page.errors == []
