"""The public function `choose_k` and its result, `Choice`."""

import inspect
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz import limits
from kmeans_viz.algorithms.initialization import INIT_METHODS, find_distinct_rows
from kmeans_viz.analysis.choose_k.sweep import Sweep
from kmeans_viz.clustering import ALGORITHMS, agglomerative, bisecting_kmeans, recut_tree
from kmeans_viz.errors import InputError, validate_boolean, validate_choice, validate_integer
from kmeans_viz.fitting import resolve_seed
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.i18n.characters import replace_unprintable
from kmeans_viz.options import DisplayOptions, OptionKeywords
from kmeans_viz.result import SteppedResult, validate_view
from kmeans_viz.run import Run
lazy from kmeans_viz.analysis.choose_k.captions import format_report
lazy from kmeans_viz.analysis.choose_k.figure import build_sweep_animation, plot_curve
lazy from kmeans_viz.widgets.notebook import KStepper, Stepper

DEFAULT_KS = range(1, 11)
DEFAULT_PHOTOGRAPH_KS = (2, 4, 8, 16)
DEFAULT_N_INIT = 10
ALGORITHMS_WITH_K = ALGORITHMS | {function.__name__: function for function in (agglomerative, bisecting_kmeans)}
LOADING_PARAMETERS = ("columns", "exclude_columns", "encoding")


def choose_k(
    data: Any, ks: Iterable[int] = DEFAULT_KS, *, algorithm: str = "kmeans", view: Any = None, **parameters: Any
) -> Choice:
    """Cluster the data for each k in `ks`, and score the results by mean silhouette and by inertia or BIC.

    Parameters
    ----------
    data : array-like, DataFrame, mapping or path
        As for `kmeans`.
    ks : iterable of int, default range(1, 11)
        The cluster counts. The default stops at the number of distinct points, and is 2, 4, 8 and 16 for a photograph.
    algorithm : str, default "kmeans"
        The name of a clustering function that takes k, such as "gaussian_mixture", which is scored by BIC.
    view : optional
        The display option of that name, applied to every figure of the result.
    **parameters
        Other parameters of that function. If it has restarts, `init` is the name of a method, by default "k-means++",
        and the best of `n_init` runs is kept for each k: by default 10, or 1 for a photograph.

    Returns
    -------
    Choice

    Examples
    --------
    >>> from kmeans_viz.datasets import blobs
    >>> choice = choose_k(blobs(centers=3))
    >>> choice.elbow, choice.best_silhouette, choice[3].k
    (3, 3, 3)
    """
    sorted_ks, supported = _validate_ks(ks), _validate_parameters(algorithm, parameters)
    fit_run, has_restarts = ALGORITHMS_WITH_K[algorithm], "init" in supported
    if has_restarts:
        parameters["init"] = validate_choice("init", parameters.get("init", "k-means++"), INIT_METHODS)
    if "random_state" in parameters:
        parameters["random_state"] = resolve_seed(parameters["random_state"])
    n_init = parameters.pop("n_init", None) if has_restarts else 1  # that of bisecting k-means applies to each split
    loading = {name: parameters.pop(name, None) for name in LOADING_PARAMETERS}
    single_cluster = fit_run(data, 1, **loading, **parameters).context
    dataset = single_cluster.dataset
    default_ks, default_n_init = (DEFAULT_PHOTOGRAPH_KS, 1) if dataset.is_photograph else (DEFAULT_KS, DEFAULT_N_INIT)
    if has_restarts:
        n_init = parameters["n_init"] = default_n_init if n_init is None else n_init
    validate_view(view, single_cluster)
    if ks is DEFAULT_KS:
        points = single_cluster.trace.points
        distinct_count = len(find_distinct_rows(points, np.arange(len(points)), default_ks[-1]))
        sorted_ks = [k for k in default_ks if k <= distinct_count] or [1]
    # Descending order rejects a k that is too large before any other is fitted.
    runs = {
        k: recut_tree(single_cluster, k) if fit_run is agglomerative else fit_run(dataset, k, **parameters)
        for k in reversed(sorted_ks)
    }
    contexts = {k: runs[k].context for k in sorted_ks}
    return Choice(runs, Sweep.from_contexts(contexts, single_cluster, n_init), view)


def _validate_parameters(algorithm: str, names: Iterable[str]) -> list[str]:
    """Return the parameters of `algorithm` other than the data and k. Raise `InputError` if it lacks one of `names`."""
    function = ALGORITHMS_WITH_K[validate_choice("algorithm", algorithm, ALGORITHMS_WITH_K)]
    supported = list(inspect.signature(function).parameters)[2:]
    for name in names:
        validate_choice(f"A parameter of {algorithm}", name, supported)
    return supported


def _validate_ks(ks: Any) -> list[int]:
    """Return the distinct values of `ks` in ascending order."""
    values = list(islice(ks, 10 * limits.MAX_K)) if isinstance(ks, Iterable) and not isinstance(ks, str) else []
    if not values:
        raise InputError(f"ks must be a non-empty iterable of integers, such as range(1, 11), not {ks!r}.")
    return sorted({validate_integer("Each k in ks", k, 1, limits.MAX_K) for k in values})


class Choice(SteppedResult):
    """The result of `choose_k`: the best run for each k, with the inertia and silhouette curves.

    It has a step for each k in ascending order, followed by the conclusion.

    Attributes
    ----------
    ks : list of int
        The cluster counts, in ascending order.
    inertias : ndarray
        The inertia of the best run for each k; NaN for a matrix of distances.
    silhouettes : ndarray
        The mean silhouette for each k; NaN for one cluster, or for as many clusters as points.
    bics : ndarray or None
        The BIC of a mixture for each k, or NaN where a component collapsed. None for other algorithms.
    elbow : int or None
        The k at which the inertia curve bends most sharply. None if no bend is significant, and for a mixture.
    best_bic, best_silhouette : int or None
        The k with the lowest BIC, and the k with the highest mean silhouette. None if no k has that score.
    """

    def __init__(self, runs: dict[int, Run], sweep: Sweep, view: Any = None) -> None:
        self._runs, self._sweep, self._view = runs, sweep, view
        self.ks, self.inertias, self.silhouettes, self.bics = sweep.ks, sweep.inertias, sweep.silhouettes, sweep.bics
        self.elbow, self.best_bic, self.best_silhouette = sweep.elbow, sweep.best_bic, sweep.best_silhouette

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each k, with the columns `k`, `inertia`, `silhouette` and, for a mixture, `bic`."""
        frame = pd.DataFrame({"k": self._sweep.ks, "inertia": self.inertias, "silhouette": self.silhouettes})
        return frame if self.bics is None else frame.assign(bic=self.bics)

    def run(self, k: int) -> Run:
        """Return the best run for `k`, which is what the algorithm returns for the same arguments.

        Parameters
        ----------
        k : int
            One of `ks`. `choice[k]` is equivalent.

        Returns
        -------
        Run
        """
        return self._runs[self._sweep.ks[self._get_step_index(k)]]

    __getitem__ = run
    __iter__ = None  # disables the fallback that iterates by calling __getitem__(0)

    def plot(self, k: int | None = None, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Plot both curves beside the clusters for `k`.

        Parameters
        ----------
        k : int, optional
            One of `ks`. The default is `best_bic` or `elbow`, or else `best_silhouette`.
        ax : matplotlib.axes.Axes, optional
            Draw all three panels inside these axes. For one chart, use `curve`.
        **options
            Display options, as for `style`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return super().plot(-1 if k is None else self._get_step_index(k), ax, **options)

    def curve(
        self, which: str | None = None, ax: Axes | None = None, mark: bool = True, **options: Unpack[OptionKeywords]
    ) -> Figure:
        """Plot one curve against k, in data coordinates.

        Parameters
        ----------
        which : {"inertia", "bic", "silhouette"}, optional
            The score to plot. A mixture has "bic" instead of "inertia", and that is the default.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        mark : bool, default True
            Whether the marks and the text identify the k that the score selects.
        **options
            Display options, as for `style`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        names = self._sweep.curve_names
        which, mark = (
            validate_choice("which", names[0] if which is None else which, names),
            validate_boolean("mark", mark),
        )
        if which == "silhouette" and self.best_silhouette is None:
            raise InputError("No k in ks has a silhouette, which requires 2 <= k < the number of points.")
        return plot_curve(self._sweep, which, ax, mark, DisplayOptions.from_keywords(options))

    def widget(self, **options: Unpack[OptionKeywords]) -> Stepper:
        """Return a Jupyter widget with a slider over `ks`.

        Parameters
        ----------
        **options
            Display options, as for `style`.
        """
        animation = self._build_animation(self._resolve_options(options))
        return KStepper(
            replace(animation, steps=animation.steps[:-1], poster=None), self._sweep.ks, self._sweep.default_k
        )

    def __repr__(self) -> str:
        return replace_unprintable(format_report(self._sweep.apply_options(DisplayOptions.from_keywords({}))))

    def _get_step_index(self, k: int) -> int:
        if k not in (ks := self._sweep.ks):
            raise InputError(f"k must be one of the values in ks: {', '.join(map(str, ks))}, not {k!r}.")
        return ks.index(k)

    def _build_animation(self, options: DisplayOptions) -> Animation:
        return build_sweep_animation(self._sweep, options)
