"""Tracing a student's k-means, beside only running it: `python benchmarks/race.py tracing`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from race import measure_seconds, print_row

import kmeans_viz as kv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import student_code


def benchmark_tracing(directory):
    small, large = np.array(kv.datasets.blobs(300)), np.array(kv.datasets.blobs(10_000))
    calls = {
        "Trace vectorized code, 10,000 points": (student_code.cluster_vectorized, large, 4),
        "Trace a function for each step, 300 points": (student_code.cluster_with_helpers, small, 4),
        "Trace plain loops, 300 points, 100 iterations": (student_code.cluster_with_loops, small.tolist(), 4, 100),
    }
    for work, call in calls.items():
        print_row(work, "running it", *measure_seconds(partial(kv.trace_function, *call), partial(*call)))
