"""`demos`: demonstrations with fixed data and initialization, each with a title that states its finding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Unpack

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.analysis.choose_k.choice import Choice, choose_k
from kmeans_viz.analysis.compare.comparison import Comparison, Starts, compare, compare_starts
from kmeans_viz.analysis.explanations.mean import explain_mean
from kmeans_viz.analysis.explanations.stopping import explain_stopping
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.clustering import agglomerative, dbscan, fuzzy_cmeans, gaussian_mixture, kmeans, kmedoids
from kmeans_viz.data import generated
from kmeans_viz.errors import InputError
from kmeans_viz.fitting import Rows
from kmeans_viz.graphics.animation import Animation, StepSelection, StepText
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.options import DisplayOptions, OptionKeywords
from kmeans_viz.result import SteppedResult
from kmeans_viz.run import Run
lazy from kmeans_viz.export.formats import PathLike
lazy from kmeans_viz.widgets.notebook import Stepper

DIAMOND_POINTS = ((0, 9), (2, 7), (2, 11), (4, 9), (5, 2), (7, 0), (7, 4), (9, 2))
OUTLIER = (22, 7)


@dataclass(frozen=True, repr=False)
class Demo(SteppedResult):
    """A demonstration. `run()` computes its result; the other methods are that result's, with `title` added."""

    finding: str  # the untranslated title
    run: Callable[[], SteppedResult]
    default_step: int = -1  # the index of the step that shows the finding

    @property
    def title(self) -> str:
        """The finding, in the language of the current style."""
        return DisplayOptions.from_keywords({}).translator.format_message(self.finding)

    def plot(self, step: int | None = None, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """As `Run.plot`, but `step` defaults to the step that shows the finding."""
        if step is None:
            step, options = self.default_step, _hide_headline(options)
        return super().plot(step, ax, **options)

    def save(
        self, path: PathLike, step: int | None = None, *, steps: StepSelection = None, **options: Unpack[OptionKeywords]
    ) -> Path:
        """As `Run.save`, but a single .png or .svg file defaults to the step that shows the finding."""
        if step is steps is None and str(path).lower().endswith((".png", ".svg")) and "{step}" not in str(path):
            step, options = self.default_step, _hide_headline(options)
        # A run's own still of its result would omit the caption that states the finding.
        save = self.run().save if str(path).lower().endswith(".csv") else super().save
        return save(path, step, steps=steps, **self._add_title(options))

    def widget(self, **options: Unpack[OptionKeywords]) -> Stepper:
        """Return the widget of `run()`, with the demo's title."""
        return self.run().widget(**self._add_title(options))

    def __repr__(self) -> str:
        return f"<Demo: {self.title}>"

    def _resolve_options(self, keywords: OptionKeywords) -> DisplayOptions:
        return DisplayOptions.from_keywords(self._add_title(keywords))

    def _build_animation(self, options: DisplayOptions) -> Animation:
        animation, translator = self.run()._build_animation(options), options.translator
        title = translator.format_message(self.finding)
        return replace(
            animation, get_alt_text=lambda: StepText(title, animation.get_alt_text()).format_paragraph(translator)
        )

    def _add_title(self, keywords: OptionKeywords) -> OptionKeywords:
        return {"title": DisplayOptions.from_keywords(keywords).translator.format_message(self.finding), **keywords}


def _hide_headline(keywords: OptionKeywords) -> OptionKeywords:
    """Return `keywords` with the headline hidden, since it repeats the title, unless the title is disabled."""
    if not keywords.get("title", True):
        return keywords
    return {**keywords, "hide": DisplayOptions.from_keywords(keywords).hide | {"headline"}}


class UnknownDemoError(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError.__str__ quotes the message


class Demos(frozendict[str, Demo]):
    """The demonstrations by name, as in `demos["local-optimum"].save("stuck.gif")`."""

    def __missing__(self, name: str) -> Demo:
        raise UnknownDemoError(f"There is no demo called {name!r}. The available demos are:\n{self!r}")

    def __repr__(self) -> str:
        width = max(map(len, self))
        return "\n".join(f"{name:<{width}}  {demo.title}" for name, demo in self.items())

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">'
        rows = (
            f"<tr>{cell}<code>{name}</code></td>{cell}{escape(demo.title)}</td></tr>" for name, demo in self.items()
        )
        return f"<table>{''.join(rows)}</table>"


def _compare_local_optimum() -> Comparison:
    points = generated.blobs()
    dispersed = kmeans(points, init=[(-5.5, 1), (-1, 4), (5, 2), (1, -3.5)])
    crowded = kmeans(points, init=[(-4.8, -1.1), (3.8, -1.5), (4.4, 1.5), (6, 0)])
    return _compare_with_titles(
        {mark_translatable("A spread-out start"): dispersed, mark_translatable("A crowded start"): crowded}
    )


def _fit_empty_cluster() -> Run:
    points = {"A": (1, 7), "B": (3, 8), "C": (4, 6), "D": (2, 4), "E": (12, 4), "F": (10, 6), "G": (10, 3)}
    return kmeans(points, init=Rows("E", "F", "G"))


def _fit_tied_point() -> Run:
    points = {"A": (1, 2), "B": (2, 4), "C": (2, 1), "D": (5, 4), "E": (8, 4), "F": (8, 1), "G": (9, 3)}
    return kmeans(points, init=Rows("B", "E"))


def _fit_slow_convergence() -> Run:
    return kmeans(generated.uniform(), init=[(-2.6, -0.96), (5.93, -0.39), (4.76, -0.75), (5.72, 0.84)])


def _compare_init_methods() -> Starts:
    return compare_starts(generated.blobs(320, centers=8, spread=0.6), k=8)


def _compare_scalings() -> Comparison:
    points = generated.badly_scaled()
    return compare(_fit_with_restarts(points, 2), _fit_with_restarts(points, 2, standardize=True))


def _compare_outlier_effect() -> Comparison:
    return _compare_with_titles(
        # Translators: "With it" is with the outlier.
        {
            mark_translatable("Without the outlier"): _fit_diamonds([]),
            mark_translatable("With the outlier"): _fit_diamonds([OUTLIER]),
        }
    )


def _compare_medians() -> Comparison:
    means, medians = (_fit_diamonds([OUTLIER], metric) for metric in ("euclidean", "manhattan"))
    return _compare_with_titles({mark_translatable("Means"): means, mark_translatable("Medians"): medians})


def _compare_unequal_sizes() -> Comparison:
    points = generated.unequal_sizes()
    x, y = points.T
    return _compare_with_titles(
        {
            mark_translatable("k-means"): _fit_with_restarts(points, 3),
            mark_translatable("The true clusters"): np.where(x < 3, 0, 1 + (y > 0)),
        }
    )


def _compare_single_linkage(generate_points: Callable[[], Floats]) -> Comparison:
    points = generate_points()
    run, labels = _fit_with_restarts(points, 2), agglomerative(points, 2, linkage="single").labels
    return _compare_with_titles({mark_translatable("k-means"): run, mark_translatable("Single linkage"): labels})


def _compare_elongated_clusters() -> Comparison:
    points = generated.stretched()
    offsets = points @ [-np.sin(0.4), np.cos(0.4)]
    return _compare_with_titles(
        {
            mark_translatable("k-means"): _fit_with_restarts(points, 3),
            mark_translatable("The true clusters"): np.digitize(offsets, [-1.1, 1.1]),
        }
    )


def _compare_cluster_counts() -> Comparison:
    points = generated.blobs(spread=0.6)
    # Translators: too few clusters, the right number, and too many.
    titles = {
        2: mark_translatable("k = 2: too few"),
        4: mark_translatable("k = 4: right"),
        7: mark_translatable("k = 7: too many"),
    }
    return _compare_with_titles({title: _fit_with_restarts(points, k) for k, title in titles.items()})


def _choose_k_for_noise() -> Choice:
    return choose_k(generated.uniform())


def _compare_mixture() -> Comparison:
    points = generated.stretched()
    # With this seed k-means reaches its lowest inertia, so its failure is not caused by the initialization.
    return compare(kmeans(points, 3, random_state=21), gaussian_mixture(points, 3, random_state=21))


def _compare_variances() -> Comparison:
    points = generated.blobs(centers=3, spread=1.5)
    mixtures = [gaussian_mixture(points, 3, variance) for variance in (6, 1.5, 0.05)]
    return compare(*mixtures, kmeans(points, 3))


def _compare_medoids() -> Comparison:
    points = [*DIAMOND_POINTS, (2, 9), (7, 2), OUTLIER]
    return compare(kmeans(points, init=Rows(0, 4)), kmedoids(points, init=Rows(0, 4)))


def _compare_fuzzifiers() -> Comparison:
    return compare(fuzzy_cmeans(generated.blobs(centers=3, spread=1.5), 3, m) for m in (1.2, 2, 4))


def _compare_chaining() -> Comparison:
    x = np.linspace(-3, 3, 15)
    bridge = np.column_stack([x, 0.5 * np.sin(x)])
    points = np.vstack([generated.blobs(60, centers=[(-4, 0), (4, 0)], spread=0.8), bridge])
    return compare(agglomerative(points, 2, linkage=linkage) for linkage in ("single", "complete"))


def _compare_linkages() -> Comparison:
    points = generated.moons(140, spread=0.7, random_state=19)
    return compare(agglomerative(points, 2, linkage=linkage) for linkage in ("single", "complete", "average", "ward"))


def _compare_noisy_moons() -> Comparison:
    points = np.vstack([generated.moons(spread=0.8), generated.uniform(30, spread=1.1, random_state=4)])
    return compare(_fit_with_restarts(points, 2), dbscan(points, 0.65))


def _compare_radii() -> Comparison:
    dense = generated.blobs(200, centers=[(-4, 1.1), (-4, -1.1)], spread=0.35)
    points = np.vstack([dense, generated.blobs(50, centers=[(3, 0)], spread=1.9)])
    titles = {
        0.4: mark_translatable("Small eps: the sparse cluster is noise"),
        1.6: mark_translatable("Large eps: the dense clusters merge"),
    }
    return _compare_with_titles({title: dbscan(points, eps) for eps, title in titles.items()})


def _compare_with_titles(clusterings: dict[str, Run | Ints]) -> Comparison:
    """Return a comparison whose titles, the keys of `clusterings`, are translated when it is displayed."""
    return Comparison(compare(clusterings)._entries, translate_titles=True)


def _fit_with_restarts(points: Floats, k: int, standardize: bool = False) -> Run:
    """Return the best of 10 restarts, so that a poor result is not caused by the initialization."""
    return kmeans(points, k, n_init=10, standardize=standardize)


def _fit_diamonds(extra_points: list[tuple[int, int]], metric: str = "euclidean") -> Run:
    return kmeans([*DIAMOND_POINTS, *extra_points], init=Rows(0, 4), metric=metric)


demos = Demos(
    {
        "why-the-mean": Demo(mark_translatable("Why a centroid moves to the mean"), explain_mean),
        "why-it-stops": Demo(mark_translatable("Why k-means always stops"), explain_stopping),
        "local-optimum": Demo(mark_translatable("A bad start ends in a local optimum"), _compare_local_optimum),
        "empty-cluster": Demo(
            mark_translatable("A cluster can lose all its points"), _fit_empty_cluster, default_step=6
        ),
        "tie": Demo(mark_translatable("A tie goes to the lowest cluster number"), _fit_tied_point, default_step=3),
        "slow-convergence": Demo(
            mark_translatable("In data with no gaps, centroids move slowly for 42 iterations"), _fit_slow_convergence
        ),
        "random-vs-k-means++": Demo(
            mark_translatable("k-means++ finds the best result much more often"), _compare_init_methods
        ),
        "raw-vs-standardized": Demo(
            mark_translatable("Without scaling, the column with big numbers decides the clusters"), _compare_scalings
        ),
        "outlier": Demo(mark_translatable("One outlier pulls a centroid out of its cluster"), _compare_outlier_effect),
        "medians": Demo(mark_translatable("An outlier pulls a mean, but not a median"), _compare_medians),
        "unequal-sizes": Demo(
            mark_translatable("k-means cuts a big cluster and merges two small ones"), _compare_unequal_sizes
        ),
        "rings": Demo(
            mark_translatable("A straight boundary cannot separate two rings"),
            partial(_compare_single_linkage, generated.rings),
        ),
        "moons": Demo(
            mark_translatable("k-means cuts the tips off curved clusters"),
            partial(_compare_single_linkage, generated.moons),
        ),
        "stretched": Demo(
            mark_translatable("k-means cuts across long clusters to make round ones"), _compare_elongated_clusters
        ),
        "wrong-k": Demo(
            mark_translatable("Too few clusters merge blobs; too many split them"), _compare_cluster_counts
        ),
        "no-clusters": Demo(mark_translatable("k-means finds clusters even in noise"), _choose_k_for_noise),
        "mixture": Demo(mark_translatable("A mixture fits the long clusters that k-means cuts"), _compare_mixture),
        "shrinking-mixture": Demo(
            mark_translatable("As its Gaussians shrink, a mixture becomes k-means"), _compare_variances
        ),
        "medoids": Demo(mark_translatable("An outlier pulls a mean, but not a medoid"), _compare_medoids),
        "fuzziness": Demo(mark_translatable("With a larger m, points are shared more evenly"), _compare_fuzzifiers),
        "chaining": Demo(
            mark_translatable("In single linkage, a chain of points joins two clusters"), _compare_chaining
        ),
        "linkages": Demo(mark_translatable("Four linkages give four different results"), _compare_linkages),
        "dbscan": Demo(mark_translatable("DBSCAN separates the moons and ignores the noise"), _compare_noisy_moons),
        "two-densities": Demo(mark_translatable("No single eps fits two different densities"), _compare_radii),
    }
)
