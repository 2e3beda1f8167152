"""Detects occluded, overprinted and mislabeled marks. `find_layout_faults` must be empty for every keyframe."""

import itertools
from typing import NamedTuple

import numpy as np

from kmeans_viz.graphics.display_list import Line, Markers, Polygons, Text

TOLERANCE = 0.75  # points
DESCENDERS = set("gjpqyQ(),;[]{}|_@")
LABEL_LAYERS = ("names", "centroids", "centroid_labels", "measurements")


class TextBox(NamedTuple):
    text: str
    box: np.ndarray  # left, top, right, bottom on the page
    panel: object
    layer: str


class LabelBox(NamedTuple):
    text: str
    box: np.ndarray
    anchor: np.ndarray  # on the page
    leader: np.ndarray | None
    layer: str


def find_layout_faults(display_list):
    """Return a message for each fault. Use it on keyframes only: moving marks may overlap."""
    found = find_text_faults(display_list)
    for plane in display_list.panels:
        if plane.extent:
            found += find_label_faults(plane) + find_hidden_clusters(plane)
    return found


def find_text_faults(display_list):
    """Find text that overlaps other text or another panel's plot, or leaves its panel or the page."""
    found, texts = [], get_text_boxes(display_list)
    for item in texts:
        if not _contains_box(_get_corners(item.panel.box), item.box, 2 * TOLERANCE):
            found.append(f"{item.text!r} leaves the panel {item.panel.name!r}")
        if not _contains_box(np.array([0, 0, *display_list.size]), item.box, TOLERANCE):
            found.append(f"{item.text!r} leaves the page")
        for plane in display_list.panels:
            if plane.extent and not item.panel.extent and _has_overlap(item.box, _get_corners(plane.box)):
                found.append(f"{item.text!r} lies on a plane")
    pairs = itertools.combinations(texts, 2)
    return found + [f"{one.text!r} overlaps {other.text!r}" for one, other in pairs if _has_overlap(one.box, other.box)]


def find_label_faults(plane):
    """Find labels that overlap a centroid or are nearer to another marker than to their anchor."""
    found, points = [], get_circles(plane, "points")
    centroids = np.vstack([get_circles(plane, "centroids"), get_circles(plane, "rings")])
    for label in get_label_boxes(plane):
        others = centroids[np.hypot(*(centroids[:, :2] - label.anchor).T) > 1e-3]
        if (_compute_gaps(label.box, others if label.layer == "centroids" else centroids) < -TOLERANCE).any():
            found.append(f"{label.text!r} lies on a centroid")
        if label.layer == "measurements":
            has_length = len(centroids) and len(others) == len(centroids)
            if has_length and label.leader is None and _compute_gaps(label.box, np.array([[*label.anchor, 0]]))[0] > 0:
                found.append(f"{label.text!r} is off its line")
            continue
        competitors = points if label.layer == "names" else centroids
        if label.layer == "names" and (_compute_gaps(label.box, points) < -TOLERANCE).any():
            found.append(f"{label.text!r} lies on a point")
        if label.leader is not None:
            if (
                np.hypot(*(label.leader[0] - label.anchor)) > 20
                or _compute_gaps(label.box, np.array([[*label.leader[1], 0]])) > 1
            ):
                found.append(f"the leader of {label.text!r} does not join it to its anchor")
            continue
        separations = np.hypot(*(competitors[:, :2] - label.anchor).T)
        distances = _compute_gaps(label.box, competitors * (1, 1, 0))
        anchor_gap = _compute_gaps(label.box, np.array([[*label.anchor, 0]]))[0]
        if anchor_gap > 40 or (distances[separations > competitors[:, 2]] < anchor_gap - TOLERANCE).any():
            found.append(f"{label.text!r} is not beside its anchor")
    return found


def find_hidden_clusters(plane):
    """Find clusters whose points in the viewport are all covered by centroids or framed labels."""
    discs = get_circles(plane, "centroids", filled=True)
    boxes = [label.box for label in get_label_boxes(plane) if label.layer != "names"]
    clusters = {(mark.face.light, mark.marker) for mark in _get_marks(plane, "points", Markers) if mark.label}
    is_visible_by_style = {}
    for mark in _get_marks(plane, "points", Markers):
        xy = panel_to_page_xy(plane, mark.xy)
        xy = xy[_compute_gaps(_get_corners(plane.box), np.column_stack([xy, np.zeros(len(xy))])) == 0]
        covered = (np.linalg.norm(xy[:, None] - discs[:, :2], axis=2) < discs[:, 2]).any(axis=1)
        for box in boxes:
            covered |= ((box[:2] < xy - mark.radius / 2) & (xy + mark.radius / 2 < box[2:])).all(axis=1)
        if len(xy) and (key := (mark.face and mark.face.light, mark.marker)) in clusters:
            is_visible_by_style[key] = is_visible_by_style.get(key, False) or not covered.all()
    return [
        f"no point of the cluster drawn as {key} can be seen"
        for key, visible in is_visible_by_style.items()
        if not visible
    ]


def get_text_boxes(display_list):
    """Return the bounding box of every visible text."""
    found = []
    for panel in display_list.panels:
        for layer in panel.layers:
            for mark in layer.marks:
                if not isinstance(mark, Text):
                    continue
                box = _compute_text_box(mark, panel_to_page_xy(panel, mark.xy))
                # A centroid at or beyond the limits is cut off like any other mark.
                if layer.name != "centroids" or mark.anchor or _contains_box(_get_corners(panel.box), box, 0):
                    found.append(TextBox(mark.text, box, panel, layer.name))
    return found


def get_label_boxes(plane):
    """Return the labels that have an anchor. Each is drawn as an optional leader, a box and a text, in that order."""
    found = []
    for layer in plane.layers:
        leader = box = None
        for mark in layer.marks if layer.name in LABEL_LAYERS else ():
            if isinstance(mark, Line):
                leader = panel_to_page_xy(plane, mark.xy)
            elif isinstance(mark, Polygons):
                corners = panel_to_page_xy(plane, mark.polygons[0])
                box = np.r_[corners.min(axis=0), corners.max(axis=0)]
            elif box is not None:
                if layer.name == "measurements" or tuple(np.ravel(mark.xy)) != mark.anchor:
                    anchor = panel_to_page_xy(plane, mark.anchor)
                    found.append(LabelBox(getattr(mark, "text", ""), box, anchor, leader, layer.name))
                leader = box = None
    return found


def get_circles(plane, layer, filled=False):
    """Return the (x, y, radius) of a layer's markers, in page coordinates."""
    found = [
        np.column_stack([panel_to_page_xy(plane, mark.xy), np.full(len(mark.xy), mark.radius)])
        for mark in _get_marks(plane, layer, Markers)
        if not mark.anchor and (mark.face or not filled)
        if layer != "centroids" or (mark.edge and mark.marker == "o")  # not a halo, nor what is drawn inside
    ]
    return np.vstack([np.empty((0, 3)), *found])


def panel_to_page_xy(panel, xy):
    if not panel.extent:
        return np.asarray(xy, float)
    left, right, bottom, top = panel.extent
    return (np.asarray(xy, float) - (left, top)) / (right - left, bottom - top) * panel.box[2:] + panel.box[:2]


def _get_marks(plane, name, kind):
    return [mark for layer in plane.layers if layer.name == name for mark in layer.marks if isinstance(mark, kind)]


def _compute_text_box(text, position):
    x, y = position + text.offset
    start = -{"left": 0, "center": 0.5, "right": 1}[text.align] * text.width
    above, below = 0.73 * text.size, 0.2 * text.size if DESCENDERS & set(text.text) else 0
    if text.rotated:
        return np.array([x - above, y - start - text.width, x + below, y - start])
    return np.array([x + start, y - above, x + start + text.width, y + below])


def _get_corners(box):
    return np.array([box.left, box.top, box.right, box.bottom])


def _contains_box(outer, inner, tolerance):
    return (outer[:2] - tolerance <= inner[:2]).all() and (inner[2:] <= outer[2:] + tolerance).all()


def _has_overlap(one, other):
    return min(one[2], other[2]) - max(one[0], other[0]) > TOLERANCE < min(one[3], other[3]) - max(one[1], other[1])


def _compute_gaps(box, marks):
    """Return the distance from `box` to the edge of each (x, y, radius)."""
    outside = np.maximum(np.maximum(box[:2] - marks[:, :2], marks[:, :2] - box[2:]), 0)
    return np.hypot(*outside.T) - marks[:, 2]
