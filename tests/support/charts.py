"""Helpers that read charts and scatter plots back from a display list, by their ticks, colors and texts."""

from itertools import pairwise

import numpy as np
from support.display_lists import THEME

from kmeans_viz.graphics.display_list import Line, Markers, Text


def get_scatter_panels(display):
    return [panel for panel in display.panels if panel.name == "plane"]


def get_panel_texts(display, name):
    """Return a list of strings for each panel called `name`."""
    return [[mark.text for mark in _get_marks(panel, Text)] for panel in display.panels if panel.name == name]


def read_drawn_clusters(panel, points):
    """Return the cluster whose color and marker each of `points` has in `panel`; -1 for unassigned."""
    clusters = {(THEME.get_color(cluster), THEME.get_marker(cluster)[0]): cluster for cluster in range(20)}
    marks = _get_marks(panel, Markers, "points")
    labels = {tuple(xy): clusters.get((mark.face, mark.marker), -1) for mark in marks for xy in mark.xy}
    return np.array([labels[tuple(point)] for point in points])


def create_axis_reader(panel, axis):
    """Return a function from a page coordinate along `axis` ("x" or "y") to the value that the ticks give it."""
    marks = _get_marks(panel, object, "scale")
    # Each grid line is followed by its label.
    ticks = [
        (line.xy[0, "xy".index(axis)], parse_number(label.text))
        for line, label in pairwise(marks)
        if isinstance(line, Line) and isinstance(label, Text)
    ]
    slope, offset = np.polyfit(*np.transpose(ticks), 1)
    return lambda coordinate: slope * np.asarray(coordinate) + offset


def parse_number(text):
    return float(text.replace(",", "").replace("−", "-").replace("k", "e3"))


def is_correct_percentage(text, fraction):
    """Return True if `text`, such as "12%" or "under 1%", is a correct rounding of `fraction`."""
    if text in ("under 1%", "over 99%"):
        return 0 < fraction < 0.01 if text == "under 1%" else 0.99 < fraction < 1
    return abs(parse_number(text.removesuffix("%")) - 100 * fraction) <= 0.5001


def _get_marks(panel, mark_type, layer_name=None):
    layers = [layer for layer in panel.layers if layer_name in (None, layer.name)]
    return [mark for layer in layers for mark in layer.marks if isinstance(mark, mark_type)]
