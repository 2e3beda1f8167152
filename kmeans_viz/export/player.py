"""HTML export: a self-contained player that needs no kernel or network, as a page or as a notebook output."""

import json
import re
import sys
import zlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path

from kmeans_viz.export.images import render_compact_png
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.web.bundle import WEB_DIRECTORY, bundle_javascript
from kmeans_viz.web.encoding import serialize_json
from kmeans_viz.web.recording import build_recording

PAGE_TEMPLATE = """<!doctype html>
<html lang="{language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<link rel="icon" href="data:,">
</head>
<body style="margin:0;text-align:center">
{player}
</body>
</html>
"""
# `nbconvert --sanitize-html` escapes all but a few elements, and keeps only their classes. These classes are from its
# style sheet: they hide the escaped script, and truncate the escaped image to one line above its alternative text.
PLAYER_TEMPLATE = (
    '<div class="lm-CommandPalette-itemLabel"><{element} lang="{language}"{whole_page} data-recording="{recording}">'
    '<img src="data:image/png;base64,{poster}" alt="{alt}" width="{width}" style="max-width:100%;height:auto">'
    "</{element}></div><div hidden>{alt}</div>"
    '<div hidden class="lm-Widget lm-mod-hidden"><script>{script}</script></div>'
)


def write_player(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write an HTML page that plays the steps in `indices`."""
    player, _ = _render_player(animation, indices, is_whole_page=True)
    page = PAGE_TEMPLATE.format(language=_format_language(animation), title=escape(animation.title), player=player)
    path.write_text(page, "utf-8")


def render_notebook_html(animation: Animation) -> str:
    """Return the player for marimo, whose iframe adapts to the player's height only if there is a doctype."""
    player, _ = _render_player(animation, range(len(animation.steps)), is_whole_page=False)
    return f"<!doctype html>{player}"


def build_mime_bundle(animation: Animation) -> dict[str, str]:
    """Return the player for Jupyter, and a PNG for viewers without HTML. The result is empty in a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and "text/html" not in shell.display_formatter.active_types:
        return {}
    player, poster = _render_player(animation, range(len(animation.steps)), is_whole_page=False)
    return {"text/html": player, "image/png": poster}


def _render_player(animation: Animation, indices: Sequence[int], is_whole_page: bool) -> tuple[str, str]:
    """Return the player's HTML, and the base64 PNG that it displays until its script runs."""
    poster_key = animation.poster if len(indices) == len(animation.steps) else None
    display = animation.create_scene().render_frame(poster_key or FrameKey(indices[-1]))
    recording = serialize_json(build_recording(animation, indices, display, is_whole_page))
    poster, (element, script) = b64encode(render_compact_png(display)).decode(), _build_custom_element()
    html = PLAYER_TEMPLATE.format(
        element=element,
        language=_format_language(animation),
        whole_page=" data-whole-page" if is_whole_page else "",
        recording=b64encode(zlib.compress(recording, 5)).decode(),
        alt=escape(animation.get_alt_text()),
        width=animation.options.size[0],
        poster=poster,
        script=script,
    )
    return html, poster


def _format_language(animation: Animation) -> str:
    return escape(animation.options.language.code.replace("_", "-"))


@cache
def _build_custom_element() -> tuple[str, str]:
    """Return the custom element's name and the script that defines it.

    The name includes a checksum of the script, so outputs saved by different versions can share a notebook.
    """
    style, markup = ((WEB_DIRECTORY / name).read_text("utf-8") for name in ("player.css", "player.html"))
    template = json.dumps(_strip_source(f"<style>\n{style}</style>{markup}")).replace("</", "<\\/")
    code = _strip_source(bundle_javascript(WEB_DIRECTORY / "player.js"))
    name = f"kmeans-player-{zlib.crc32((code + template).encode()):08x}"
    return name, f'(() => {{\n"use strict";\n{code}defineElement("{name}", {template});\n}})();'


def _strip_source(source: str) -> str:
    """Remove indentation, blank lines and comment-only lines from JavaScript, CSS or HTML."""
    return re.sub(r"^\s*(?:(?://.*|/\*.*\*/)\n\s*)*", "", source, flags=re.MULTILINE)
