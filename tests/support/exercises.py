"""The internals that tests of tables, worksheets and `check` use."""

from kmeans_viz.algorithms.distances import assign_to_nearest
from kmeans_viz.algorithms.snapshot import ASSIGN_PHASE, DONE_PHASE, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.clustering import run_algorithm
from kmeans_viz.exercises import documents, search_tree, tables, worksheets
from kmeans_viz.exercises.tables import render_step_table
from kmeans_viz.exercises.verdict import render_correction
from kmeans_viz.graphics.display_list import Markers, Text
from kmeans_viz.i18n.translator import MessageCatalog
from kmeans_viz.options import DEFAULTS, DisplayOptions

__all__ = [
    "ASSIGN_PHASE",
    "DEFAULTS",
    "DONE_PHASE",
    "AlgorithmSpec",
    "Capability",
    "DisplayOptions",
    "Markers",
    "MessageCatalog",
    "Parameters",
    "Text",
    "TraceRecorder",
    "assign_to_nearest",
    "documents",
    "render_correction",
    "render_step_table",
    "run_algorithm",
    "search_tree",
    "tables",
    "worksheets",
]
