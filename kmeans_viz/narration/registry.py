"""The caption generator of each algorithm, and `create_context`, which attaches it to a trace."""

from kmeans_viz.algorithms.agglomerative import AGGLOMERATIVE
from kmeans_viz.algorithms.bisecting import BISECTING_KMEANS
from kmeans_viz.algorithms.dbscan import DBSCAN
from kmeans_viz.algorithms.fuzzy import FUZZY_CMEANS
from kmeans_viz.algorithms.kmeans import K_MEANS
from kmeans_viz.algorithms.medoids import K_MEDOIDS
from kmeans_viz.algorithms.metrics import Scaling
from kmeans_viz.algorithms.minibatch import MINIBATCH_KMEANS
from kmeans_viz.algorithms.mixture import GAUSSIAN_MIXTURE
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.captions import CaptionGenerator
from kmeans_viz.narration.dbscan import DbscanCaptionGenerator
from kmeans_viz.narration.hierarchical import AgglomerativeCaptionGenerator, BisectingCaptionGenerator
from kmeans_viz.narration.kmeans import KMeansCaptionGenerator
from kmeans_viz.narration.variants import (
    FuzzyCaptionGenerator,
    MedoidsCaptionGenerator,
    MinibatchCaptionGenerator,
    MixtureCaptionGenerator,
)
lazy from kmeans_viz.narration.images import ImageStackCaptionGenerator, PhotographCaptionGenerator

_generators: dict[str, CaptionGenerator] = {  # by `AlgorithmSpec.key`
    K_MEANS.key: KMeansCaptionGenerator(),
    FUZZY_CMEANS.key: FuzzyCaptionGenerator(),
    GAUSSIAN_MIXTURE.key: MixtureCaptionGenerator(),
    K_MEDOIDS.key: MedoidsCaptionGenerator(),
    MINIBATCH_KMEANS.key: MinibatchCaptionGenerator(),
    AGGLOMERATIVE.key: AgglomerativeCaptionGenerator(),
    BISECTING_KMEANS.key: BisectingCaptionGenerator(),
    DBSCAN.key: DbscanCaptionGenerator(),
}


def register_caption_generator(spec: AlgorithmSpec, generator: CaptionGenerator) -> None:
    """Use `generator` for the text of all later runs of `spec`."""
    _generators[spec.key] = generator


def create_context(dataset: Dataset, scaling: Scaling, trace: Trace) -> RunContext:
    """Return the context of `trace`, with default options and the captions for its algorithm and its kind of data."""
    generator = _generators.get(trace.spec.key) or CaptionGenerator()  # which states only what a trace shows
    if dataset.is_image_data and trace.supports(Capability.CENTROIDS):
        generator = (PhotographCaptionGenerator if dataset.is_photograph else ImageStackCaptionGenerator)(generator)
    return RunContext(dataset, scaling, trace, generator)
