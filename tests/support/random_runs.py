"""Seeded random runs and display options that are hard to lay out."""

import numpy as np
import pandas as pd

import kmeans_viz as kv
from kmeans_viz.graphics.page import FrameKey

POINT_NAMES = ["Northfield", "Ash", "Saint-Germain-en-Laye", "Westbury", "Low", "New South Harbour", "Ur", "Midtown"]
CLUSTER_NAMES = ["Low", "Medium", "High", "Careful savers with a high income", "Young spenders", "Rest", "VIP", "New"]
SIZES = [(960, 540), (960, 540), (700, 700), (540, 960), (500, 400), (1600, 600)]


def generate_random_run(rng):
    kind = rng.choice(["blobs", "tight", "few", "named", "survey", "line", "wide", "quantities"])
    n = int(rng.choice([6, 12, 30, 55] if kind in ("few", "named", "line") else [40, 200, 600]))
    points = kv.datasets.blobs(n, spread=0.08 if kind == "tight" else 1.2, random_state=int(rng.integers(99)))
    if kind == "few":
        points = points.round()
    elif kind == "named":
        points = {f"{rng.choice(POINT_NAMES)} {row}": point for row, point in enumerate(points.round(1))}
    elif kind == "survey":
        points = rng.integers(1, rng.choice([6, 8]), (n, 2))
    elif kind == "line":
        points = points[:, 0].round(1) * 10.0 ** rng.integers(-3, 9)
    elif kind == "wide":
        points = np.column_stack([points, rng.normal(size=(n, 2))])
    elif kind == "quantities":
        points = pd.DataFrame(points * [3, 900] + [45, 1e4], columns=["Age", "Credit amount"])
    k = int(rng.integers(2, 4 if n < 10 else 7))
    init = str(rng.choice(["random", "uniform", "partition", "k-means++"]))
    return kv.kmeans(points, k, init=init, standardize=kind == "quantities", random_state=int(rng.integers(99)))


def generate_random_options(rng, run):
    choices = {
        "size": SIZES[rng.integers(len(SIZES))],
        "cluster_names": list(rng.choice(CLUSTER_NAMES, run.k, replace=False)),
        "text_size": float(rng.choice([0.5, 1.4, 2])),
        "font": str(rng.choice(["DejaVu Sans Mono", "DejaVu Serif"])),
        "point": int(rng.integers(6)),
        "show": str(rng.choice(["legend", "coordinates", "spokes"])),
    }
    return {option: value for option, value in choices.items() if rng.random() < (0.7 if option == "size" else 0.25)}


def list_static_frame_keys(animation):
    """Return the final frame of each transition of the first nine steps and the last step."""
    indices = sorted({*range(min(len(animation.steps), 9)), len(animation.steps) - 1})
    return [
        FrameKey(index, 1.0, transition.name, transition.text)
        for index in indices
        for transition in animation.get_transitions(index)
    ]
