"""Watch k-means one step at a time."""

from kmeans_viz import datasets
from kmeans_viz.analysis.choose_k.choice import choose_k
from kmeans_viz.analysis.compare.comparison import compare, compare_starts
from kmeans_viz.analysis.demos import demos
from kmeans_viz.analysis.replay import replay
from kmeans_viz.clustering import (
    agglomerative,
    bisecting_kmeans,
    dbscan,
    fuzzy_cmeans,
    gaussian_mixture,
    kmeans,
    kmedoids,
    minibatch_kmeans,
)
from kmeans_viz.errors import InputError
from kmeans_viz.exercises import pairwise_tables as _pairwise_tables  # noqa: F401 (it registers tables and sheets)
from kmeans_viz.exercises.problem_sets import class_set
from kmeans_viz.exercises.tracing.api import replay_history, trace_function
from kmeans_viz.exercises.verdict import check
from kmeans_viz.fitting import Partition, Rows
from kmeans_viz.model.context import Step
from kmeans_viz.options import Annotation
from kmeans_viz.playground.api import playground
from kmeans_viz.run import Run
from kmeans_viz.styles import style

__version__ = "0.4.0"
__all__ = [
    "Annotation",
    "InputError",
    "Partition",
    "Rows",
    "Run",
    "Step",
    "agglomerative",
    "bisecting_kmeans",
    "check",
    "choose_k",
    "class_set",
    "compare",
    "compare_starts",
    "datasets",
    "dbscan",
    "demos",
    "fuzzy_cmeans",
    "gaussian_mixture",
    "kmeans",
    "kmedoids",
    "minibatch_kmeans",
    "playground",
    "replay",
    "replay_history",
    "style",
    "trace_function",
]
