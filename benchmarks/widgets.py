"""The widgets' speed and memory: in the kernel, from an event to its answer, and on screen in a browser."""

import gc
import io
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import matplotlib.pyplot as plt
import psutil

import kmeans_viz as kv

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "widgets")]

# Moves the pointer on a spiral at each refresh of the screen, and counts the refreshes that paint a new picture.
SPIRAL = """async (plane, seconds) => {
  const context = plane.parentNode.querySelector("canvas").getContext("2d");
  const box = plane.getBoundingClientRect();
  const began = performance.now();
  let fresh = false;
  let pictures = 0;
  context.fillRect = (...area) => {
    fresh = true;
    CanvasRenderingContext2D.prototype.fillRect.apply(context, area);
  };
  for (let t = 0; t < seconds; t = (performance.now() - began) / 1000) {
    const radius = 0.25 + 0.15 * Math.sin(t);
    const clientX = box.left + box.width * (0.5 + radius * Math.cos(4 * t));
    const clientY = box.top + box.height * (0.5 + radius * Math.sin(4 * t));
    plane.dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, clientX, clientY, bubbles: true }));
    await new Promise(requestAnimationFrame);
    pictures += fresh;
    fresh = false;
  }
  return pictures / seconds;
}"""
# Starts Pyodide in a worker and imports numpy, and nothing else.
PYODIDE_PAGE = """<!doctype html><main></main><script>
const code = `
  const { loadPyodide } = await import("RUNTIME_URLpyodide.mjs");
  const python = await loadPyodide({ indexURL: "RUNTIME_URL", packageBaseUrl: "RUNTIME_URL", packages: ["numpy"] });
  python.pyimport("numpy");
  postMessage("ready");`;
const worker = new Worker(`data:text/javascript,${encodeURIComponent(code)}`, { type: "module" });
worker.onmessage = ({ data }) => (document.querySelector("main").dataset.python = data);
</script>"""


def measure_cpu_ms(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return 1000 * (time.process_time() - start)


def draw_with_interact(points, step):
    """What the usual `interact` callback does, with the save that the inline backend makes of it."""
    figure, ax = plt.subplots(figsize=(9.6, 5.4), dpi=100)
    ax.scatter(*points.T, c=step.labels, cmap="tab10", vmin=-1, vmax=9, s=25)
    ax.scatter(*step.centroids.T, c="black", marker="X", s=200)
    ax.set_title(f"Iteration {step.iteration}: {step.phase}")
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    plt.close(figure)


class FakeFrontEnd:
    """Stands in for a front end. Each report is written as JSON, as the kernel would write it."""

    def __init__(self, widget):
        self.widget, self.report = widget, ""
        widget.front_end.send = lambda report: setattr(self, "report", json.dumps(report))
        self.send("hello", x=700, y=420)

    def send(self, type, **fields):
        self.widget._handle_message(None, {"events": [{"type": type, **fields}], "view": 0}, [])


def measure_slider(n=300, seeds=range(1, 4)):
    """Median milliseconds of the kernel's time for a move to a step not seen before, ours and the recipe's in turn."""
    ours, recipe = [], []
    for seed in seeds:
        points = kv.datasets.blobs(n, random_state=seed)
        run = kv.kmeans(points, k=4, random_state=seed)
        widget = FakeFrontEnd(run.widget()).widget
        for step in run.steps[1:]:
            ours.append(measure_cpu_ms(setattr, widget.slider, "value", step.index))
            recipe.append(measure_cpu_ms(draw_with_interact, points, step))
        widget.close()
    ours_ms, recipe_ms = statistics.median(ours), statistics.median(recipe)
    return {"ours_ms": ours_ms, "recipe_ms": recipe_ms, "times_faster": recipe_ms / ours_ms}


def start_drag(n):
    """A link to a playground with a centroid in hand, and a function that drags it to the i-th place on a spiral."""
    front_end = FakeFrontEnd(kv.playground(kv.datasets.blobs(n), k=4))
    pointer = json.loads(front_end.report)["state"]["pointer"]
    (x, y), (left, top, width, height) = pointer["handles"][0], pointer["plane"]
    front_end.send("down", x=x, y=y)

    def move(i):
        radius = 0.25 + 0.15 * math.sin(i / 37)
        across, down = 0.5 + radius * math.cos(i / 10), 0.5 + radius * math.sin(i / 10)
        front_end.send("move", x=left + across * width, y=top + down * height)

    return front_end, move


def measure_drag(n=1000, moves=150):
    """Frames a second that the kernel can answer during a drag, beside those of drawing a new figure for each."""
    front_end, move = start_drag(n)
    costs, sizes = zip(*((measure_cpu_ms(move, i), len(front_end.report)) for i in range(moves)), strict=True)
    points, step = front_end.widget.points, front_end.widget.run.steps[3]
    recipe = statistics.mean(measure_cpu_ms(draw_with_interact, points, step) for _ in range(10))
    front_end.widget.close()
    return {"ours_fps": 1000 / statistics.mean(costs), "recipe_fps": 1000 / recipe, "kb": statistics.mean(sizes) / 1000}


@contextmanager
def open_laptop_page():
    from playwright.sync_api import sync_playwright
    from support.browser import open_loopback_page

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
        open_loopback_page(browser, 1366, 768) as page,
    ):
        yield page


def measure_frame_rate(page, seconds):
    """New pictures a second while a fourth centroid is placed and dragged."""
    plane = page.locator(".kv-plane")
    plane.hover(position={"x": 12, "y": 12})
    page.mouse.down()
    plane.evaluate(SPIRAL, 3)  # while the page finishes starting
    return plane.evaluate(SPIRAL, seconds)


def measure_lab_drag(n=1000, seconds=5):
    """In JupyterLab."""
    from lab import serve_lab

    with serve_lab() as lab, open_laptop_page() as page:
        lab.run(page, "drag", [f"import kmeans_viz as kv\nkv.playground(kv.datasets.blobs({n}))"])
        return {"on_screen_fps": measure_frame_rate(page, seconds)}


@contextmanager
def serve_playground_page(n):
    """Yield the path of a saved page, and the URL of the local copy of Pyodide that it loads."""
    from support.browser import fetch_pyodide, serve_directory

    with tempfile.TemporaryDirectory() as directory, serve_directory(fetch_pyodide()) as server:
        path = kv.playground(kv.datasets.blobs(n)).save(Path(directory) / "page.html", runtime=server.address)
        yield path, server.address.rstrip("/") + "/"


def load_until_ready(page, path):
    """Open the file at `path`, and return the seconds until its Python is ready."""
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_function("document.querySelector('[data-python=ready]')", polling=20, timeout=180_000)
    return time.perf_counter() - start


def measure_page_drag(n=1000, seconds=5):
    """On the saved page."""
    with serve_playground_page(n) as (path, _), open_laptop_page() as page:
        load_until_ready(page, path)
        return {"on_screen_fps": measure_frame_rate(page, seconds), "kb": path.stat().st_size / 1000}


def measure_page_startup(n=300, repeat_count=1):
    """Seconds until the saved page's Python answers, and until Pyodide alone has imported numpy, in new browsers."""
    with serve_playground_page(n) as (path, runtime_url):
        peer_path = path.with_name("peer.html")
        peer_path.write_text(PYODIDE_PAGE.replace("RUNTIME_URL", runtime_url))
        times = {path: [], peer_path: []}
        for html_path in [*times] * repeat_count:
            with open_laptop_page() as page:
                times[html_path].append(load_until_ready(page, html_path))
    return {"ours_s": min(times[path]), "pyodide_s": min(times[peer_path])}


def measure_memory(moves=1000, warm_up=200):
    """Megabytes by which the process grows over so many moves of the slider, and of a centroid."""
    stepper = FakeFrontEnd(kv.kmeans(kv.datasets.blobs(), k=4).widget()).widget
    dragged, move = start_drag(300)

    def slide(i):
        stepper.slider.value = i % (stepper.slider.max + 1)

    def measure_size_after(action, indices):
        for i in indices:
            action(i)
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    growth = {}
    for name, action in {"slider_mb": slide, "drag_mb": move}.items():
        before = measure_size_after(action, range(warm_up))
        growth[name] = measure_size_after(action, range(warm_up, warm_up + moves)) - before
    stepper.close()
    dragged.widget.close()
    return growth


if __name__ == "__main__":
    plt.switch_backend("agg")
    browser_benchmarks = measure_lab_drag, measure_page_drag, measure_page_startup
    for measure in (measure_slider, measure_drag, *browser_benchmarks, measure_memory):
        name = measure.__name__.removeprefix("measure_")
        if name in (sys.argv[1:] or [name]):
            print(name, {key: round(value, 2) for key, value in measure().items()})
