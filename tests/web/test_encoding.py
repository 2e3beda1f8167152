import json
import subprocess
import sys

import numpy as np
import pytest
from support.display_lists import create_animation
from support.graphics import Box, Color, DisplayList, FrameKey, FrameText, Image, Line, Panel, RenderedLayer

from kmeans_viz.graphics.display_list import Markers
from kmeans_viz.web.bundle import bundle_javascript
from kmeans_viz.web.encoding import UNITS_PER_POINT, FrameEncoder

COLOR = Color("#000000", "#ffffff")


def create_display_list(*marks, extent=(0, 10, 0, 10)):
    panel = Panel("plane", Box(20, 10, 100, 100), (RenderedLayer("marks", marks),), extent)
    return DisplayList((200, 200), 1, COLOR, "serif", (panel,), FrameText())


def expand_mark(parts, mark_id):
    if parts[mark_id][0] != "rows":
        return parts[mark_id]
    _, style_id, table_id, differences = parts[mark_id]
    table = np.array(parts[table_id][1], object).reshape(-1, 2)
    return [*parts[style_id][0], table[np.cumsum(differences, dtype=int)].ravel().tolist()]


def decode_frame(parts, frame):
    """Return the frame's page and marks, and update the decoder's `parts`."""
    frame = json.loads(json.dumps(frame, allow_nan=False))
    parts |= {int(name): part for name, part in frame.get("add", {}).items()}
    result = parts[frame["page"]], [[expand_mark(parts, mark) for mark in parts[layer]] for layer in frame["layers"]]
    for name in frame.get("drop", []):
        del parts[name]
    return result


@pytest.mark.parametrize("evict_unused", [False, True])
def test_frames_decode_identically_in_any_order(default_run, evict_unused):
    scene, encoder, parts, random = (
        create_animation(default_run).create_scene(),
        FrameEncoder(evict_unused),
        {},
        np.random.default_rng(0),
    )
    for index, progress in zip(random.integers(1, 9, 40), random.choice([0.3, 1], 40), strict=True):
        display, fresh_parts = scene.render_frame(FrameKey(index, progress)), {}
        assert decode_frame(parts, encoder.encode_frame(display)) == decode_frame(
            fresh_parts, FrameEncoder(evict_unused).encode_frame(display)
        )
        assert len(parts) == len(fresh_parts) or not evict_unused


def test_repeated_parts_are_not_resent(default_run):
    animation, encoder = create_animation(default_run), FrameEncoder()
    frames = [encoder.encode_frame(animation.create_scene().render_frame(FrameKey(index))) for index in (3, 7, 3)]
    assert ["add" in frame for frame in frames] == [True, True, False]


def test_recolored_points_do_not_resend_their_positions():
    random, encoder, parts, sizes = np.random.default_rng(0), FrameEncoder(), {}, []
    xy = random.uniform(0, 10, (500, 2))[random.integers(0, 500, 1000)]  # with coincident points
    for labels in (np.zeros(1000), random.integers(0, 3, 1000)):
        display = create_display_list(*(Markers(xy[labels == label], 1 + label, COLOR) for label in range(3)))
        frame = encoder.encode_frame(display)
        sizes.append(len(json.dumps(frame)))
        assert decode_frame(parts, frame) == decode_frame({}, FrameEncoder(evict_unused=True).encode_frame(display))
    assert sizes[1] < sizes[0] / 3


def test_large_coordinates_keep_precision_and_nan():
    xy = 1e12 + np.array([(0, 10), (np.nan, np.nan), (2.5, 5), (1e30, 0)])
    frame = FrameEncoder().encode_frame(create_display_list(Line(xy, COLOR, 1), extent=(1e12, 1e12 + 10) * 2))
    coordinates = decode_frame({}, frame)[1][0][0][-1]
    assert (
        coordinates[:6]
        == [20 * UNITS_PER_POINT, 10 * UNITS_PER_POINT, None, None, 45 * UNITS_PER_POINT, 60 * UNITS_PER_POINT]
        and coordinates[6] < 2**53
    )


def test_an_image_is_sent_as_its_difference_from_the_last():
    pixels = np.random.default_rng(0).integers(0, 3, (40, 50)).astype(np.uint16)
    changed, encoder = pixels.copy(), FrameEncoder()
    changed[3, 4] ^= 1
    first, second = (
        encoder.encode_frame(create_display_list(Image(each, (COLOR,) * 3, (0, 1, 0, 1)))) for each in (pixels, changed)
    )
    assert len(json.dumps(second)) < 300 < len(json.dumps(first))


def test_bundle_has_each_module_once_and_only_entry_exports(tmp_path):
    (tmp_path / "a.js").write_text("export const a = 1;\n")
    (tmp_path / "b.js").write_text('import { a } from "./a.js";\nexport const b = a;\n')
    (tmp_path / "c.js").write_text('import { b } from "./b.js";\nimport { a } from "./a.js";\nexport default a + b;\n')
    assert bundle_javascript(tmp_path / "c.js") == "const a = 1;\nconst b = a;\nexport default a + b;\n"


def test_encoding_needs_only_numpy():
    code = "import sys, kmeans_viz.web.encoding; assert not {'matplotlib', 'PIL', 'pandas', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
