"""Read a dendrogram from a display list. Positions are on the page, where y grows downwards."""

import numpy as np
from support.display_lists import THEME, get_panel

from kmeans_viz.graphics.display_list import Line, Markers

LINKAGES = "single", "complete", "average", "ward"
TAN_POINTS = {
    "A": (0.4005, 0.5306),
    "B": (0.2148, 0.3854),
    "C": (0.3457, 0.3156),
    "D": (0.2652, 0.1875),
    "E": (0.0789, 0.4139),
    "F": (0.4548, 0.3022),
}


def get_tree_marks(display, kind):
    layers = [layer for layer in get_panel(display, "tree").layers if layer.name not in ("scale", "new_merge")]
    return [mark for layer in layers for mark in layer.marks if isinstance(mark, kind)]


def get_brackets(display):
    """Return shape (m, 4, 2): the vertices of each merge, from the lowest merge to the highest."""
    lines = [line.xy for line in get_tree_marks(display, Line) if len(line.xy) >= 5 and np.isnan(line.xy[4, 0])]
    brackets = np.vstack([np.empty((0, 2)), *lines]).reshape(-1, 5, 2)[:, :4]
    return brackets[np.argsort(-brackets[:, 1, 1], kind="stable")]


def get_leaves(display):
    """Return the position and the color index (-1 for gray) of each leaf's marker, from left to right."""
    colors = [THEME.unassigned, *THEME.palette]
    markers = [mark for mark in get_tree_marks(display, Markers) if mark.edge != THEME.foreground]
    leaves = np.array(sorted((*xy, colors.index(mark.face) - 1) for mark in markers for xy in mark.xy.tolist()))
    return leaves[:, :2], leaves[:, 2].astype(int)


def find_cut_crossings(display):
    """Return, for each branch that the cut crosses, the distance from there to the nearer end of the branch."""
    (cut,) = [line.xy for line in get_tree_marks(display, Line) if line.dashes]
    brackets = get_brackets(display)
    root = brackets[-1, 1:3].mean(axis=0)
    stems = [*brackets[:, [0, 1]], *brackets[:, [3, 2]], np.array([root, (root[0], -np.inf)])]
    clearances = []
    for (x, bottom), (_, top) in stems:
        y = np.interp(x, *cut.T)
        clearances += [min(bottom - y, y - top)] if top < y < bottom else []
    return clearances
