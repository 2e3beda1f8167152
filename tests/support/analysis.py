"""Access to the internals of comparisons, and readers for their scatter panels."""

import numpy as np
from support.display_lists import THEME

from kmeans_viz.algorithms.snapshot import NOISE
from kmeans_viz.graphics.display_list import Line, Markers, Polygons, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.theme import parse_hex_color
from kmeans_viz.graphics.timeline import build_timeline
from kmeans_viz.options import DisplayOptions

__all__ = ["NOISE", "FrameKey", "Line", "Markers", "Polygons", "Text", "build_timeline", "parse_hex_color"]


def get_entries(comparison):
    return comparison._entries


def get_aligned_steps(comparison):
    """Return, for each shared step, the step of each run."""
    return [list(steps.values()) for steps in comparison._align_entries(DisplayOptions()).steps]


def get_layer_marks(panel, layer_name, mark_type=object):
    marks = [*layer.marks for layer in panel.layers if layer.name == layer_name]
    return [mark for mark in marks if isinstance(mark, mark_type)]


def read_centroids(panel):
    """Return the position of each centroid marker by its color index, in ascending order."""
    # A displaced number has a second marker of the same color, which is drawn later.
    markers = [mark for mark in get_layer_marks(panel, "centroids", Markers) if len(mark.xy)]
    positions = {mark.face or mark.edge: mark.xy[0] for mark in reversed(markers)}
    return {index: positions[color] for index in range(8) if (color := THEME.get_color(index)) in positions}


def read_centroid_array(panel):
    """Return the positions of the centroid markers, shape (k, 2), in the order of their colors."""
    return np.reshape(list(read_centroids(panel).values()), (-1, 2))
