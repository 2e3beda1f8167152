"""The ipywidgets that connect a controller to its front end in Jupyter, with a still image as a fallback."""

import threading
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any, override

import anywidget
import ipywidgets as widgets
import traitlets
from IPython import display as ipython_display
from PIL import Image

from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.export.images import encode_png, render_compact_png
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import Image as ImageMark
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions
from kmeans_viz.web.bundle import bundle_javascript
from kmeans_viz.widgets.controller import Controller, Event
from kmeans_viz.widgets.step_controllers import AnimationController, RunController

ASSET_DIRECTORY = Path(__file__).parent
STYLESHEET = (ASSET_DIRECTORY / "widgets.css").read_text("utf-8")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# If JupyterLab cannot find a widget's model, it shows an error and ignores the image in the same MIME bundle.
# The still image is therefore a separate output, which hides that error and is itself hidden by a live widget.
STILL_TEMPLATE = """<div class="kv-still kv-still-{id}"><style>
.jp-OutputArea-child:has(+ * .kv-still):not(:has(.kv-widget)) {{ display: none; }}
[data-jp-theme-light="false"] .kv-invertible {{ filter: invert(0.92) hue-rotate(180deg); }}
</style><p><b>{advice}</b></p><img class="{image_class}" src="data:image/png;base64,{png}" alt="{alt}" width="{width}"
style="max-width:100%;height:auto"></div>"""
MAX_STILL_HEIGHT = 470


class FrontEndWidget(anywidget.AnyWidget):
    """The model of the JavaScript front end in notebook.js."""

    _esm = bundle_javascript(ASSET_DIRECTORY / "notebook.js")
    _css = STYLESHEET

    initial_report = traitlets.Dict().tag(sync=True)  # displayed immediately, even if the kernel is busy
    key = traitlets.Unicode().tag(sync=True)  # identifies the still image to hide


class StepImage:
    """A read-only substitute for `ipywidgets.Image` that renders on demand."""

    def __init__(self, controller: Controller, lock: threading.RLock) -> None:
        self._controller, self._lock = controller, lock

    @property
    def value(self) -> bytes:
        """The current step as a PNG file."""
        with self._lock:
            display = self._controller.render_frame(FrameKey(self._controller.index), still=True)
        return encode_png(Image.fromarray(Rasterizer().rasterize_frame(display)).convert("RGB"))


class NotebookWidget[ControllerType: Controller](widgets.VBox):
    """An ipywidgets box that contains a controller's front end.

    Parameters
    ----------
    controller : Controller
        The widget's state.
    slider : ipywidgets.SelectionSlider, optional
        A slider whose `index` is the step. By default, an `IntSlider` is created whose `value` is the step.

    Attributes
    ----------
    slider : ipywidgets.DOMWidget
        Reads and sets the current step.
    image : StepImage
        `image.value` is the current step as a PNG file.
    """

    def __init__(self, controller: ControllerType, slider: widgets.DOMWidget | None = None) -> None:
        super().__init__()
        self.add_class("kv-widget")
        self.controller = controller
        # JupyterLab may deliver a widget's messages on a different thread from the one that runs cells.
        self._lock = threading.RLock()
        self._has_view = self._is_syncing_slider = False
        self.image = StepImage(controller, self._lock)
        self._step_trait = "index" if slider else "value"
        self.slider = slider or widgets.IntSlider(description=controller.options.translator.format_message("Step"))
        self._sync_slider()
        self.slider.observe(self._on_slider_change, self._step_trait)
        self.front_end = FrontEndWidget(initial_report=controller.build_report(), key=self.model_id)
        self.front_end.on_msg(self._handle_message)
        self.children = [self.front_end]

    def __repr__(self) -> str:
        with self._lock:
            text = self.controller.render_frame(FrameKey(self.controller.index)).text
        return f"<{type(self).__name__}: {text.headline}>"

    def close(self) -> None:
        """Remove the widget from the notebook and free its memory."""
        if self.comm is not None and hasattr(self, "front_end"):
            front_end, slider = self.front_end, self.slider
            front_end.on_msg(self._handle_message, remove=True)
            for widget in (front_end.layout, front_end, slider.layout, slider.style, slider, self.layout):
                widget.close()
        super().close()

    @contextmanager
    def _sync_changes(self) -> Iterator[None]:
        """Lock the controller while Python changes it, then update the front end and the slider."""
        with self._lock:
            yield
            if self._has_view:
                self.front_end.send(self.controller.build_report())
            else:
                self._reset_initial_report()
            self._sync_slider()

    def _reset_initial_report(self) -> None:
        self.controller.reset_front_end()
        self.front_end.initial_report = self.controller.build_report()
        self.controller.reset_front_end()  # views that are already open do not receive that report

    def _handle_message(self, _: object, content: dict[str, Any], buffers: object) -> None:
        with self._lock:
            self._has_view, report = True, {}
            try:
                report = self.controller.handle_events(content["events"])
            finally:  # the front end queues further events until it gets a response
                self.front_end.send({**report, "answers": content["view"]})
            self._sync_slider()

    def _on_slider_change(self, change: Any) -> None:
        with self._lock:
            if not self._is_syncing_slider:
                with self._sync_changes():
                    self.controller.handle_event(Event("go", value=change.new))

    def _sync_slider(self) -> None:
        """Set the slider to the controller's step, without sending an event."""
        self._is_syncing_slider = True
        try:
            if self._step_trait == "value":
                self.slider.max = self.controller.last_index
            setattr(self.slider, self._step_trait, self.controller.index)
        finally:
            self._is_syncing_slider = False

    def _get_still_index(self) -> int:
        """Return the step for the still image: the current one, or the result if the current one is the first."""
        return self.controller.index or self.controller.last_index

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the data and metadata of a MIME bundle with the widget and its still image."""
        controller = self.controller
        with self._lock:
            self._reset_initial_report()
            display = controller.render_frame(FrameKey(self._get_still_index()), still=True)
            png = b64encode(render_compact_png(display)).decode()
        data, metadata = self.front_end._repr_mimebundle_() or ({}, {})
        view = {**data[WIDGET_VIEW], "model_id": self.model_id}
        png_metadata = {"width": controller.options.size[0], "alt": controller.format_alt_text(display.text)}
        return {WIDGET_VIEW: view, "image/png": png, "text/plain": repr(self)}, {**metadata, "image/png": png_metadata}

    def _is_invertible(self) -> bool:
        """Return whether a dark notebook may invert the still: its theme is adaptive and it has no image."""
        with self._lock:
            display = self.controller.render_frame(FrameKey(self._get_still_index()), still=True)
        has_image = any(isinstance(mark, ImageMark) for layer in display.layers for mark in layer.marks)
        return display.background.light != display.background.dark and not has_image

    def _ipython_display_(self, **_: object) -> None:
        """Display the widget and its still image as two outputs."""
        data, metadata = self._repr_mimebundle_()
        png, png_metadata, options = data.pop("image/png"), metadata.pop("image/png"), self.controller.options
        advice = options.translator.format_message("This is a still picture. Run the cell to use the controls.")
        width = min(options.size[0], round(MAX_STILL_HEIGHT * options.size[0] / options.size[1]))
        html = STILL_TEMPLATE.format(
            image_class="kv-invertible" if self._is_invertible() else "",
            id=self.model_id,
            png=png,
            alt=escape(png_metadata["alt"]),
            width=width,
            advice=escape(advice),
        )
        still = {"text/html": html, "image/png": png, "text/plain": advice}
        ipython_display.display(data, metadata=metadata, raw=True)
        ipython_display.display(still, metadata={"image/png": png_metadata}, raw=True)


class Stepper(NotebookWidget[AnimationController]):
    """A slider and buttons that step through an animation. `slider.value` is the step, and `image.value` its PNG."""

    def __init__(self, animation: Animation | AnimationController, slider: widgets.DOMWidget | None = None) -> None:
        super().__init__(AnimationController(animation) if isinstance(animation, Animation) else animation, slider)
        self.add_class("kv-stepper")
        self.children = [self.front_end, self.slider.add_class("kv-native-slider")]


class RunStepper(Stepper):
    """A stepper that also has a checkbox for each layer, and explains a clicked point."""

    def __init__(self, context: RunContext, create_animation: Callable[[DisplayOptions], Animation]) -> None:
        super().__init__(RunController(context, create_animation))


class KStepper(Stepper):
    """A stepper whose `slider.value` is the cluster count, initially `k`. `animation` has a step for each of `ks`."""

    def __init__(self, animation: Animation, ks: Sequence[int], k: int) -> None:
        controller = AnimationController(animation)
        controller.index = ks.index(k)
        super().__init__(controller, widgets.SelectionSlider(options=ks, value=k, description="k"))

    @override
    def _get_still_index(self) -> int:
        return self.controller.index
