"""Drivers that operate a widget: from Python through its front end's messages, or in a browser."""

import io
import json

import numpy as np
from PIL import Image

from kmeans_viz.graphics.display_list import Markers
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.theme import Theme, parse_hex_color
from kmeans_viz.options import DisplayOptions
from kmeans_viz.playground import serialization


class WidgetDriver:
    """A fake front end. `state` accumulates the UI state of the reports."""

    def __init__(self, widget):
        self.widget, self.controller, self.state, self.reports = widget, widget.controller, {}, []
        widget.front_end.send = self._receive
        self.send("hello", x=720, y=430)

    def _receive(self, report):
        self.reports.append(json.loads(json.dumps(report, allow_nan=False)))
        self.state |= self.reports[-1].get("state", {})

    def send(self, type, **fields):
        self.widget._handle_message(None, {"events": [{"type": type, **fields}], "view": 0}, [])
        return self.reports[-1]

    def go(self, value):
        return self.send("go", value=value)

    def controls(self, name=None):
        all_controls = [control for group in self.state["groups"] for control in group["controls"]]
        return [control for control in all_controls if name in (None, control["name"])]

    def set(self, name, value=None):
        assert self.controls(name), f"there is no control called {name}"
        return self.send("set", name=name, value=value)

    def press(self, label):
        (control,) = [each for each in self.controls() if each["label"] == label and each["kind"] == "button"]
        assert not control["disabled"]
        return self.set(control["name"], control.get("value"))

    @property
    def display(self):
        return self.controller.render_frame(FrameKey(self.controller.index))

    @property
    def plane(self):
        return next(panel for panel in self.display.panels if panel.name == "plane")

    def get_markers(self, layer):
        marks = [mark for each in self.plane.layers if each.name == layer for mark in each.marks]
        return [mark for mark in marks if isinstance(mark, Markers)]

    def to_screen_xy(self, data_xy):
        """Convert plot coordinates to page coordinates, using only the display list."""
        box, (left, right, bottom, top) = self.plane.box, self.plane.extent
        return {
            "x": box.left + box.width * float(data_xy[0] - left) / (right - left),
            "y": box.top + box.height * float(top - data_xy[1]) / (top - bottom),
        }

    def drag_through(self, *path_xy, lift=True):
        first, *rest = [self.to_screen_xy(data_xy) for data_xy in path_xy]
        self.send("down", **first)
        for screen_xy in rest:
            self.send("move", **screen_xy)
        if lift:
            self.send("up")

    def double_click_at(self, data_xy):
        self.drag_through(data_xy)
        self.drag_through(data_xy)
        self.send("double", **self.to_screen_xy(data_xy))


class PageDriver(WidgetDriver):
    """A fake saved page of `playground`, after Python has loaded. The dict `storage` is the browser's."""

    def __init__(self, playground, storage):
        setup = json.loads(json.dumps(serialization.serialize_playground(playground.controller)))
        self.controller, self.storage = serialization.deserialize_playground(setup), storage
        self.state, self.reports = {}, []
        self.send("hello", x=720, y=430)
        self.send("set", name="restore", value=dict(storage))

    def send(self, type, **fields):
        self._receive(self.controller.handle_events([{"type": type, **fields}]))
        for key, text in self.reports[-1].get("store", {}).items():
            if text is None:
                self.storage.pop(key, None)
            else:
                self.storage[key] = text
        return self.reports[-1]


def decode_pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


class BrowserDriver:
    """A widget in a browser. Positions are fractions of the plot's width and height, from its top left."""

    def __init__(self, page, root, plane=".kv-plane"):
        self.page, self.root = page, root
        self.sheet, self.plane = root.locator(".kv-sheet"), root.locator(plane)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def control(self, name):
        return self.root.locator(f"select[data-name={name}], label[data-name={name}] input")

    def scroll_into_view(self):
        self.root.evaluate("root => root.scrollIntoView({block: 'center'})")

    def at(self, x, y):
        box = self.plane.bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def click(self, x, y):
        self.page.mouse.click(*self.at(x, y))

    def drag(self, start, end):
        self.page.mouse.move(*self.at(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(*end), steps=6)
        self.page.mouse.up()

    def touch_drag(self, start, end):
        touch, start, end = self.page.context.new_cdp_session(self.page), self.at(*start), self.at(*end)
        for kind, (x, y) in [("touchStart", start), ("touchMove", np.add(start, end) / 2), ("touchMove", end)]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        touch.detach()

    def pixels(self):
        return decode_pixels(self.page.screenshot(clip=self.plane.bounding_box()))

    def measure_color_fraction(self, cluster, x=0.5, y=0.5, radius=None):
        """Return the fraction of pixels in a cluster's color, in the plot or within `radius` of (x, y)."""
        pixels = self.pixels()
        if radius:
            row, column = int(y * len(pixels)), int(x * pixels.shape[1])
            pixels = pixels[row - radius : row + radius, column - radius : column + radius]
        return (
            np.abs(pixels - parse_hex_color(Theme.from_options(DisplayOptions()).get_color(cluster).light)).max(axis=2)
            < 8
        ).mean()

    def has_centroid(self, cluster, x, y):
        return self.measure_color_fraction(cluster, x, y, radius=8) > 0.35

    def wait_for_text(self, text):
        self.root.locator(f'.kv-sheet[aria-label*="{text}"]').wait_for()

    def csv(self):
        with self.page.expect_download() as download:
            self.button("CSV").click()
        return download.value.path().read_text("utf-8-sig").splitlines()
