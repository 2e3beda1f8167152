"""The playground as one web page, which replays a recorded run until Pyodide has loaded."""

import bz2
import json
import math
import re
import zlib
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from html import escape
from pathlib import Path
from string import Template

from kmeans_viz.export.formats import PathLike, write_files
from kmeans_viz.export.images import render_compact_png
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.theme import Theme
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.playground import board, serialization
from kmeans_viz.playground.controller import PlaygroundController
from kmeans_viz.playground.page_controller import PageController
from kmeans_viz.playground.runtime import collect_sources, locate_runtime
from kmeans_viz.web.bundle import bundle_javascript
from kmeans_viz.web.encoding import FrameEncoder, Json
from kmeans_viz.widgets.controller import Event
from kmeans_viz.widgets.notebook import STYLESHEET

PACKAGE_DIRECTORY = Path(__file__).parent
DESKTOP_SIZE, PHONE_SIZE = (1000, 520), (363, 370)  # the pixels available for the picture
# Tried in order until the page is small enough: the milliseconds per frame for each size, the maximum iteration,
# and the scale of the still image, which is visible only until the script runs.
RECORDING_LEVELS = (
    ({DESKTOP_SIZE: 35, PHONE_SIZE: 50}, 30, 1),
    ({DESKTOP_SIZE: 100, PHONE_SIZE: 150}, 30, 1),
    ({DESKTOP_SIZE: math.inf, PHONE_SIZE: math.inf}, 15, 1),
    ({DESKTOP_SIZE: math.inf}, 1, 0.5),
)
MAX_PAGE_BYTES = 510_000


def write_page(controller: PlaygroundController, target: Path, runtime: PathLike | None) -> None:
    """Write the page to `target`. `runtime` is as in `Playground.save`."""
    runtime_url, numpy_wheel = locate_runtime(runtime, target)
    setup = json.loads(json.dumps(serialization.serialize_playground(controller)))
    # Everything else is derived from `setup`, so that no other part of the input can reach the page.
    restored = serialization.deserialize_playground(setup)
    restored.is_recording = True
    options, translator, theme = restored.options, restored.options.translator, Theme.from_options(restored.options)
    result = restored.render_frame(FrameKey(restored.last_index), still=True)
    # The source is the largest part. Python decompresses it, so it can use bzip2, which browsers lack.
    sources = b64encode(bz2.compress(json.dumps(collect_sources(serialization.__name__)).encode())).decode()
    content = {
        "setup": setup,
        "sources": sources,
        "runtime": runtime_url,
        "numpy": numpy_wheel,
        "worker": (PACKAGE_DIRECTORY / "worker.js").read_text("utf-8"),
        "font": options.font,
        "fragmentPrefix": board.FRAGMENT_PREFIX,
        "maxBoardBytes": board.MAX_BOARD_BYTES,
        "labels": _translate_labels(translator),
    }
    fields = {
        "language": escape(options.language.code.replace("_", "-")),
        "title": escape(options.title or translator.format_message("k-means playground")),
        # The widget infers its scheme from opaque background colors, so one that follows the widget must be an image.
        "light": f"background: linear-gradient({theme.background.light} 0 0); color: {theme.foreground.light};",
        "dark": f"background: linear-gradient({theme.background.dark} 0 0); color: {theme.foreground.dark};",
        "style": _strip_lines(STYLESHEET),
        "alt": escape(restored.format_alt_text(result.text)),
        "code": _strip_lines(bundle_javascript(PACKAGE_DIRECTORY / "page.js")),
    }
    for frame_ms_by_size, max_iteration, still_scale in RECORDING_LEVELS:
        fields["still"] = b64encode(render_compact_png(replace(result, zoom=still_scale * result.zoom))).decode()
        data = json.dumps(
            content | _record_reports(restored, frame_ms_by_size, max_iteration), separators=(",", ":")
        ).encode()
        template = Template((PACKAGE_DIRECTORY / "page.html").read_text("utf-8"))
        html = template.substitute(fields, content=b64encode(zlib.compress(data, 9)).decode()).encode()
        if len(html) <= MAX_PAGE_BYTES:
            break
    write_files([target], [html])


def _strip_lines(source: str) -> str:
    """Remove the indentation, blank lines and whole-line comments of JavaScript or CSS, which is not compressed."""
    return re.sub(r"^\s*(?:(?://.*|/\*[^*]*\*/)\n\s*)*", "", source, flags=re.MULTILINE)


def _record_reports(
    restored: PageController, frame_ms_by_size: Mapping[tuple[int, int], float], max_iteration: int
) -> dict[str, Json]:
    """Record, for each size, the report of each step up to `max_iteration` and of the result.

    The frames refer to the shared `parts`, so they can be shown in any order.
    """
    encoder, parts, layouts = FrameEncoder(), dict[str, Json](), []
    for size, frame_ms in frame_ms_by_size.items():
        controller, reports = PageController(restored.state, restored.sources, restored.options), []
        first_index, controller.frame_ms, controller.is_recording = controller.index, frame_ms, True
        controller.handle_event(Event("resize", *size))
        steps = controller.animation.steps[:-1] if controller.animation else ()
        indices = [index for index, step in enumerate(steps) if step.iteration <= max_iteration]
        for index in [*indices, controller.last_index]:
            controller.handle_event(Event("go", value="next" if index == controller.index + 1 else index))
            controller.reset_front_end(encoder)
            report = controller.build_report()
            for frame in report["frames"]:
                parts |= frame.pop("add", {})
            report["state"] |= {"note": "", "pointer": None}
            groups = report["state"].pop("groups")
            reports.append(report)
        layouts.append(reports)
    for control in (control for group in groups for control in group["controls"]):
        control["disabled"] = control["name"] != "download"
    return {"parts": parts, "layouts": layouts, "first": min(first_index, len(reports) - 1), "groups": groups}


def _translate_labels(translator: Translator) -> dict[str, str]:
    return {
        "loading": translator.format_message("Loading Python. When it is ready, you can drag the centroids and draw."),
        "failed": translator.format_message("Python could not be loaded, so this page can only play the recorded run."),
        "unserved": translator.format_message(
            "A page opened as a file cannot load Python from a folder. Put both on a web server."
        ),
        "stalled": translator.format_message(
            "The download of Python has stopped. Check your connection, or load the page again."
        ),
        "unopened": translator.format_message("The board in this link cannot be shown."),
        "unsaved": translator.format_message(
            "This browser cannot store your work. Save the board before you leave this page."
        ),
        "copied": translator.format_message("The link was copied."),
        "uncopied": translator.format_message("Copy this link:"),
        "forget": translator.format_message("Delete all your drawings on this page? This cannot be undone."),
        "slow": translator.format_message("Python is busy."),
        "broken": translator.format_message("Something went wrong. Undo, or load the page again."),
    }
