"""The public generators of seeded synthetic datasets."""

from kmeans_viz.data.generated import (
    badly_scaled,
    blobs,
    customers,
    moons,
    outliers,
    rings,
    stretched,
    unequal_sizes,
    unequal_spreads,
    uniform,
)
from kmeans_viz.exercises.problem_sets import exercise

__all__ = [
    "badly_scaled",
    "blobs",
    "customers",
    "exercise",
    "moons",
    "outliers",
    "rings",
    "stretched",
    "unequal_sizes",
    "unequal_spreads",
    "uniform",
]
