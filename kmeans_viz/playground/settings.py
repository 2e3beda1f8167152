"""The algorithms of the playground, and the settings that each takes besides k and the initialization."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from kmeans_viz import clustering, limits
from kmeans_viz.algorithms.agglomerative import AGGLOMERATIVE, LINKAGES
from kmeans_viz.algorithms.bisecting import BISECTING_KMEANS
from kmeans_viz.algorithms.dbscan import DBSCAN
from kmeans_viz.algorithms.fuzzy import FUZZY_CMEANS
from kmeans_viz.algorithms.kmeans import K_MEANS
from kmeans_viz.algorithms.medoids import K_MEDOIDS
from kmeans_viz.algorithms.minibatch import MINIBATCH_KMEANS
from kmeans_viz.algorithms.mixture import COVARIANCE_TYPES, GAUSSIAN_MIXTURE
from kmeans_viz.algorithms.spec import AlgorithmSpec
from kmeans_viz.arrays import Floats
from kmeans_viz.errors import validate_choice, validate_float, validate_integer
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.run import Run

type Settings = Mapping[str, float | str]

BLANK_DIAMETER = 16.0  # roughly that of the generated data sets
EPS_STOPS_PER_DECADE, EPS_DECADES = 24, 2.5
EPS_SAMPLE_SIZE = 128


class AlgorithmEntry(NamedTuple):
    """An item of the Algorithm menu."""

    spec: AlgorithmSpec
    setting_names: tuple[str, ...] = ()
    drag_headline: str = mark_translatable("Place the centroids by hand")
    takes_k: bool = True
    takes_seed: bool = True

    @property
    def function(self) -> Callable[..., Run]:
        """The public function that runs the algorithm."""
        function: Callable[..., Run] = getattr(clustering, self.spec.key)
        return function


ALGORITHM_ENTRIES = {
    entry.spec.key: entry
    for entry in (
        AlgorithmEntry(K_MEANS),
        AlgorithmEntry(FUZZY_CMEANS, ("m",)),
        AlgorithmEntry(GAUSSIAN_MIXTURE, ("covariance",), mark_translatable("Place the Gaussians")),
        AlgorithmEntry(K_MEDOIDS),
        AlgorithmEntry(MINIBATCH_KMEANS),
        AlgorithmEntry(AGGLOMERATIVE, ("linkage",), takes_seed=False),
        AlgorithmEntry(BISECTING_KMEANS),
        AlgorithmEntry(DBSCAN, ("eps", "min_samples"), takes_k=False, takes_seed=False),
    )
}
DEFAULT_SETTINGS: Settings = {
    "m": 2.0,
    "covariance": "full",
    "linkage": "ward",
    "min_samples": 5,
}  # see also `suggest_eps`
SETTING_VALIDATORS: dict[str, Callable[[str, object], float | str]] = {
    "m": partial(validate_float, minimum=1.01, maximum=10),
    "covariance": partial(validate_choice, allowed=COVARIANCE_TYPES),
    "linkage": partial(validate_choice, allowed=LINKAGES),
    "eps": partial(validate_float, minimum=limits.MIN_RANGE, maximum=limits.MAX_MAGNITUDE),
    "min_samples": partial(validate_integer, minimum=1, maximum=limits.MAX_POINTS),
}


def validate_settings(settings: Mapping[str, object]) -> Settings:
    """Return `settings` with each value in its canonical type, or raise `InputError`."""
    return {
        name: SETTING_VALIDATORS[validate_choice("A setting", name, SETTING_VALIDATORS)](name, value)
        for name, value in settings.items()
    }


def list_eps_stops(points: Floats) -> list[float]:
    """Return a geometric series of values with two significant digits, up to the diameter of `points` (n, d)."""
    last = math.ceil(EPS_STOPS_PER_DECADE * math.log10(_measure_diameter(points)))
    exponents = range(last - round(EPS_STOPS_PER_DECADE * EPS_DECADES), last + 1)
    return [float(f"{10 ** (exponent / EPS_STOPS_PER_DECADE):.2g}") for exponent in exponents]


def suggest_eps(points: Floats) -> float:
    """Return the smallest stop at which most of `points` (n, d) are core points under the default `min_samples`."""
    stops, rank = list_eps_stops(points), int(DEFAULT_SETTINGS["min_samples"]) - 1
    if len(points) <= rank:
        return stops[len(stops) // 2]
    sample = points[:: math.ceil(len(points) / EPS_SAMPLE_SIZE)]
    distances = [np.partition(np.linalg.norm(points - point, axis=1), rank)[rank] for point in sample]
    threshold = sorted(distances)[int(0.95 * (len(distances) - 1))]
    return next((stop for stop in stops if stop >= threshold), stops[-1])


def _measure_diameter(points: Floats) -> float:
    return (float(np.linalg.norm(np.ptp(points, axis=0))) if len(points) else 0) or BLANK_DIAMETER
