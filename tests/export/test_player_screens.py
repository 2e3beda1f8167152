"""A sweep over result types, languages and viewports that measures the text which each browser renders."""

import shutil

import numpy as np
import pytest
from support.firefox import open_firefox_tab

import kmeans_viz as kv

pytestmark = pytest.mark.browser

VIEWPORTS = [(375, 667), (375, 211), (700, 394), (1366, 768)]  # a phone, 16:9 iframes on it and in a blog, a laptop
MIN_TEXT_SIZE = 10
MIN_WIDTH_RATIO = 0.55  # how far the canvas may condense a text

POINTS = kv.datasets.blobs(60)
RANDOM = np.random.default_rng(0)


def cluster_points(points, k):
    centroids = points[:k].copy()
    for _ in range(2):
        labels = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
        centroids = np.array([points[labels == cluster].mean(axis=0) for cluster in range(k)])
    return centroids


RESULTS = {
    "exercise": lambda: kv.kmeans(kv.datasets.exercise(), 3),
    "digits": lambda: kv.kmeans(RANDOM.random((120, 8, 8)), 10, max_iter=2),
    "photograph": lambda: kv.kmeans(RANDOM.integers(256, size=(30, 40, 3), dtype=np.uint8), 6, max_iter=2),
    "comparison": lambda: kv.compare(kv.kmeans(POINTS, 3, max_iter=2), kv.gaussian_mixture(POINTS, 3, max_iter=2)),
    "choose_k": lambda: kv.choose_k(POINTS, range(1, 7)),
    "agglomerative": lambda: kv.agglomerative(kv.datasets.exercise(), 3),
    "bisecting": lambda: kv.bisecting_kmeans(POINTS, 3),
    "dbscan": lambda: kv.dbscan(POINTS, 1.0),
    "traced": lambda: kv.trace_function(cluster_points, POINTS, 3),
}
# German has the longest words, so every result has it. The other languages take turns.
CASES = [(name, "de") for name in RESULTS] + list(zip(RESULTS, ["fr", "zh", "pt", "es", "en"] * 2, strict=False))

# Returns each text of every step that is too small, too narrow, or outside the area that can display it.
FIND_FAULTS = """(() => {
  const root = document.querySelector("[data-recording]").shadowRoot, faults = new Set();
  const [canvas, scrubber, player] = ["canvas", "scrubber", "player"].map((id) => root.getElementById(id));
  const context = canvas.getContext("2d");
  let textCount = 0;
  context.fill = context.stroke = context.drawImage = () => {}; // painting is slow, and only text is measured
  context.fillText = (text, x, y, maxWidth) => {
    const size = parseFloat(context.font.match(/[\\d.]+px/)[0]) / devicePixelRatio;
    const naturalWidth = context.measureText(text).width, width = Math.min(naturalWidth, maxWidth);
    const start = { left: 0, center: -width / 2, right: -width }[context.textAlign];
    const ends = [start, start + width].map((x) => context.getTransform().transformPoint({ x, y: 0 }));
    const isOutside = ends.some(({ x, y }) => x < -1 || y < 0 || x > canvas.width + 1 || y > canvas.height + 1);
    textCount++;
    if (size < MIN_TEXT_SIZE) faults.add(`${size} px: ${text}`);
    if (width < MIN_WIDTH_RATIO * naturalWidth) faults.add(`condensed: ${text}`);
    if (isOutside || text.endsWith("…")) faults.add(`cut off: ${text}`);
  };
  for (let step = 0; step <= scrubber.max; step++) {
    scrubber.value = step;
    scrubber.oninput();
    for (const element of root.querySelectorAll("#frame *")) {
      const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
      if (!hasText || !element.checkVisibility({ visibilityProperty: true })) continue;
      const size = parseFloat(getComputedStyle(element).fontSize) * element.currentCSSZoom;
      const { left, right } = element.getBoundingClientRect();
      textCount++;
      if (size < MIN_TEXT_SIZE - 0.01) faults.add(`${size} px: ${element.textContent}`);
      if (left < -1 || right > innerWidth + 1) faults.add(`cut off: ${element.textContent}`);
    }
    const [table, controls] = ["table", "controls"].map((id) => root.getElementById(id));
    if (table.scrollWidth > table.clientWidth + 8) faults.add("the table is too wide");
    if (controls.getBoundingClientRect().bottom > innerHeight + 1) faults.add("the controls are out of sight");
  }
  return textCount > scrubber.max ? [...faults] : ["no text was measured"];
})()""".replace("MIN_TEXT_SIZE", str(MIN_TEXT_SIZE)).replace("MIN_WIDTH_RATIO", str(MIN_WIDTH_RATIO))
# The player has been laid out and drawn at the viewport's size.
IS_READY = """(() => {
  const canvas = document.querySelector("[data-recording]").shadowRoot?.getElementById("canvas");
  return innerWidth === %d && innerHeight === %d && canvas?.width === canvas?.clientWidth && Boolean(canvas);
})()"""


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def player_path(request, tmp_path_factory):
    name, language = request.param
    return RESULTS[name]().save(tmp_path_factory.mktemp(name) / "player.html", language=language, speed=20)


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("Firefox is not on PATH")
    with open_firefox_tab(executable, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


def test_text_is_legible_in_chromium(page, player_path):
    page.goto(player_path.as_uri())
    faults = {}
    for width, height in VIEWPORTS:
        page.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(IS_READY % (width, height))
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        faults[width, height] = page.evaluate(FIND_FAULTS)
    assert not any(faults.values()), str(faults)


def test_text_is_legible_in_firefox(tab, player_path):
    tab.open(player_path, *VIEWPORTS[0])
    faults = {}
    for width, height in VIEWPORTS:
        tab.set_viewport(width, height)
        tab.wait_until(IS_READY % (width, height))
        faults[width, height] = tab.evaluate(FIND_FAULTS)
    assert not any(faults.values()), str(faults)
