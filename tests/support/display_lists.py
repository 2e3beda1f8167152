"""Functions that render a result and query its display lists."""

import numpy as np

from kmeans_viz.graphics.display_list import Markers, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.theme import Theme
from kmeans_viz.options import DisplayOptions

THEME = Theme.from_options(DisplayOptions())


def create_animation(result, **options):
    return result._build_animation(DisplayOptions.from_keywords(options))


def render_step(result, index, progress=1.0, transition="", **options):
    animation = create_animation(result, **options)
    return animation.create_scene().render_frame(FrameKey(index % len(animation.steps), progress, transition))


def render_result_still(run):
    index = len(run.steps) - 1
    return run._build_still_animation(run.context, index).create_scene().render_frame(FrameKey(index))


def get_panel(display_list, name):
    (found,) = [item for item in display_list.panels if item.name == name]
    return found


def get_marks(display_list, layer, kind=object):
    layers = [item for one in display_list.panels for item in one.layers if item.name == layer]
    found = [mark for item in layers for mark in item.marks if isinstance(mark, kind)]
    return [mark for mark in found if not isinstance(mark, Markers) or len(mark.xy)]  # skip legend entries


def get_texts(display_list, name=None):
    """Return the texts of panel `name`, or of all panels."""
    panels = [item for item in display_list.panels if name in (None, item.name)]
    return [mark.text for item in panels for layer in item.layers for mark in layer.marks if isinstance(mark, Text)]


def get_segments(line):
    """Return the segments (m, 2, 2) of a NaN-separated polyline."""
    return line.xy[~np.isnan(line.xy[:, 0])].reshape(-1, 2, 2)


def to_page_xy(display_list, xy):
    plane = get_panel(display_list, "plane")
    left, right, bottom, top = plane.extent
    fractions = (np.asarray(xy) - (left, top)) / (right - left, bottom - top)
    return fractions * plane.box[2:] + plane.box[:2]


def sort_rows(array):
    """Return the rows in lexicographic order, to compare arrays as sets."""
    flat = np.asarray(array, float).reshape(len(array), -1)
    return flat[np.lexsort(flat.round(9).T)]
