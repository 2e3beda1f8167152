"""A GIF of the playground's real page in use, made with the tests' browser and their copy of Pyodide."""

import io
import runpy
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from pictures import GALLERY_DIRECTORY, Picture, run_code
from PIL import Image, ImageDraw

SIZE = (960, 520)
MOVE_MS, STEP_MS, PAUSE_MS = 70, 450, 1200
MAX_RETRIES = 10
ARROW = np.array([(0, 0), (0, 22), (5, 17), (9, 26), (13, 24), (9, 16), (16, 16)])


def record_playground(picture: Picture, directory: Path) -> None:
    from playwright.sync_api import sync_playwright

    support = SimpleNamespace(**runpy.run_path(str(GALLERY_DIRECTORY.parent / "tests" / "support" / "browser.py")))
    with (
        tempfile.TemporaryDirectory() as scratch,
        support.serve_directory(scratch) as server,
        sync_playwright() as playwright,
    ):
        (Path(scratch) / "pyodide").symlink_to(support.fetch_pyodide())
        run_code(picture.format_code(picture.page, "pyodide"), Path(scratch))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with support.open_loopback_page(browser, *SIZE, reduced_motion="reduce") as page:
            page.goto(server.address + picture.page)
            page.locator("main[data-python=ready]").wait_for(timeout=120_000)
            recorder = ScreenRecorder(page)
            _run_script(recorder)
    recorder.save(directory / picture.file)


def _run_script(recorder: ScreenRecorder) -> None:
    """Place three centroids, drag one, spray a fourth blob and give it a centroid, then go on to the end."""
    recorder.press_button("Clear")
    for position in [(0.2, 0.75), (0.45, 0.3), (0.62, 0.8)]:
        recorder.click(recorder.get_plot_position(*position))
    recorder.drop_earlier_frames()
    recorder.drag([recorder.get_plot_position(*position) for position in [(0.62, 0.8), (0.85, 0.6), (0.68, 0.45)]])
    recorder.press_button("Spray")
    recorder.drag(
        [recorder.get_plot_position(*position) for position in [(0.8, 0.13), (0.9, 0.12), (0.86, 0.2), (0.83, 0.12)]]
    )
    recorder.press_button("Centroids")
    recorder.click(recorder.get_plot_position(0.62, 0.1))
    for button in [*["Next"] * 6, "End"]:
        recorder.press_button(button)
    recorder.capture_frame(2 * PAUSE_MS)


class ScreenRecorder:
    """Moves the mouse, and keeps a frame after each move. A screenshot has no pointer, so one is drawn."""

    def __init__(self, page: Any) -> None:
        self.page, self.pointer = page, np.array(SIZE) / 2
        self.frames: list[Image.Image] = []
        self.durations: list[int] = []

    def find_button(self, name: str) -> Any:
        return self.page.get_by_role("button", name=name, exact=True)

    def get_plot_position(self, x: float, y: float) -> Any:
        return _get_position(self.page.locator(".kv-plane"), x, y)

    def press_button(self, name: str) -> None:
        self.click(_get_position(self.find_button(name), 0.6, 0.6))

    def click(self, position: Any) -> None:
        self.move_pointer(position, stride=70)
        self.page.mouse.click(*position)
        self.capture_frame(STEP_MS)

    def drag(self, positions: list[Any]) -> None:
        self.move_pointer(positions[0], stride=70)
        self.page.mouse.down()
        for position in positions[1:]:
            self.move_pointer(position, stride=12)
        self.page.mouse.up()
        self.capture_frame(PAUSE_MS)

    def move_pointer(self, position: Any, stride: float) -> None:
        strides = int(np.ceil(np.linalg.norm(position - self.pointer) / stride))
        for pointer in np.linspace(self.pointer, position, strides + 1)[1:]:
            self.pointer = pointer
            self.page.mouse.move(*pointer)
            self.capture_frame(MOVE_MS)

    def capture_frame(self, milliseconds: int) -> None:
        """A frame that will be held waits for the page to stand still."""
        now = self.page.screenshot()
        for _ in range(MAX_RETRIES if milliseconds > MOVE_MS else 0):
            self.page.wait_for_timeout(STEP_MS)
            before, now = now, self.page.screenshot()
            if now == before:
                break
        frame = Image.open(io.BytesIO(now)).convert("RGB")
        ImageDraw.Draw(frame).polygon((ARROW + self.pointer).ravel().tolist(), fill="black", outline="white")
        self.frames.append(frame)
        self.durations.append(milliseconds)

    def drop_earlier_frames(self) -> None:
        """Start the recording from the last frame."""
        del self.frames[:-1], self.durations[:-1]

    def save(self, path: Path) -> None:
        """With one palette for all the frames, so that still pixels neither shimmer nor take up room."""
        strip = Image.fromarray(np.vstack(self.frames)).quantize(255)
        width, height = SIZE
        first, *rest = (strip.crop((0, top, width, top + height)) for top in range(0, strip.height, height))
        first.save(path, save_all=True, append_images=rest, duration=self.durations, loop=0, optimize=True)


def _get_position(element: Any, x: float, y: float) -> Any:
    box = element.bounding_box()
    return np.array([box["x"] + x * box["width"], box["y"] + y * box["height"]])
