"""The public functions `compare` and `compare_starts`, and their results, `Comparison` and `Starts`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kmeans_viz import limits
from kmeans_viz.algorithms.initialization import INIT_METHODS, run_restarts
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.analysis.classes import format_class_name, load_class_column
from kmeans_viz.analysis.compare.alignment import MAX_ENTRIES, AlignedClusterings
from kmeans_viz.analysis.compare.entries import Entry, create_external_entry, is_estimator
from kmeans_viz.analysis.compare.findings import find_problem_differences
from kmeans_viz.analysis.compare.restarts import RestartResults
from kmeans_viz.arrays import Floats, make_read_only
from kmeans_viz.clustering import kmeans
from kmeans_viz.data.loading import find_table_parameter, load_dataset
from kmeans_viz.errors import InputError, validate_choice, validate_integer, warn_caller
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import DisplayList
from kmeans_viz.i18n.characters import replace_unprintable
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions
from kmeans_viz.result import SteppedResult, validate_view
from kmeans_viz.run import Run
lazy from kmeans_viz.analysis.compare.figure import build_comparison_animation, warn_missing_step_parts

DEFAULT_INIT_METHODS = ("random", "k-means++")
MAX_INIT_METHODS = 3
DEFAULT_N_INIT = 50


def compare(
    *clusterings: Any,
    titles: Iterable[str] | None = None,
    finding: str | None = None,
    view: Any = None,
    data: Any = None,
    columns: str | Sequence[str | int] | None = None,
    exclude_columns: str | Sequence[str | int] | None = None,
    encoding: str | None = None,
) -> Comparison:
    """Show clusterings side by side, with matched cluster colors and numbers. Runs step together.

    Parameters
    ----------
    *clusterings : Run, array-like of shape (n_samples,), str or estimator
        Up to 12, passed separately, as a list, or as a dict from title to clustering. Each is a `Run` of any
        algorithm, a label for each row (-1 is noise), the name of a column of the data, a fitted estimator with
        `labels_`, a fitted `GaussianMixture`, or a pipeline that ends in either. More than 12 restarts on one problem
        are reduced to one for each optimum.
    titles : iterable of str, optional
        A title for each clustering. By default a run's title names what distinguishes it from the others.
    finding : str, optional
        The headline of the last step, in place of the generated one.
    view : optional
        The display option of that name, applied to every figure of the result.
    data : array-like, DataFrame, mapping or path, optional
        The points that labels and estimators belong to. By default those of a run in `clusterings`.
    columns, exclude_columns, encoding
        As for `kmeans`. They apply to `data`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> points = [0, 1, 10, 11, 20, 21]
    >>> compare(kmeans(points, init=[0, 10, 20]), kmeans(points, init=[0, 1, 15]))
    The result depends on the start. ...
    """
    items = [*_unpack_clusterings(argument) for argument in clusterings]
    if not items:
        raise InputError("compare requires at least one run or array of labels, as in compare(run, other_run).")
    if titles is not None:
        names = [titles] if isinstance(titles, str) or not isinstance(titles, Iterable) else list(titles)
        if len(names) != len(items):
            raise InputError(f"titles must have one item for each of the {len(items)} clusterings, not {len(names)}.")
        items = [(str(name), clustering) for name, (_, clustering) in zip(names, items, strict=True)]
    items = [(" ".join(title.split()), clustering) for title, clustering in items]

    contexts = [clustering.context for _, clustering in items if isinstance(clustering, Run)]
    if len(items) > MAX_ENTRIES:
        scored_count = sum(context.trace.has_objective for context in contexts)
        if scored_count < len(items) or find_problem_differences(contexts):
            raise InputError(f"compare shows at most {MAX_ENTRIES} clusterings side by side, not {len(items)}.")
        if titles is not None:
            warn_caller(f"titles does not apply to more than {MAX_ENTRIES} runs, which are grouped by optimum.")
    if data is None and (name := find_table_parameter(columns, exclude_columns, encoding)):
        warn_caller(f"{name} applies only to data=, which was not passed. For a run, pass {name} to kmeans.")
    if data is not None:
        if len(contexts) == len(items):
            warn_caller("data applies only to labels and estimators, but every clustering is a Run.")
        contexts = [kmeans(load_dataset(data, columns, encoding, exclude_columns), 1).context]
    items = [(title, _load_column(value, contexts) if isinstance(value, str) else value) for title, value in items]
    entries = [
        Entry(title, value.context) if isinstance(value, Run) else create_external_entry(title, index, value, contexts)
        for index, (title, value) in enumerate(items)
    ]
    for entry in entries:
        validate_view(view, entry.context)
    sources = [context.dataset.source for context in contexts]
    return Comparison(entries, " ".join(str(finding or "").split()), view=view, sources=sources)


def _load_column(name: str, contexts: Sequence[RunContext]) -> Any:
    """Return the column `name` of the first context's data as strings, so that a class of -1 is not noise."""
    if not contexts:
        raise InputError(f"The column {name!r} requires its data: pass a Run too, or use compare({name!r}, data=X).")
    return load_class_column(contexts[0].dataset, name, "compare").map(format_class_name, na_action="ignore")


def _unpack_clusterings(argument: Any) -> list[tuple[str, Any]]:
    """Return the (title, clustering) pairs of a mapping, of an iterable of clusterings, or of one clustering."""
    if isinstance(argument, Mapping):
        return [(str(title), clustering) for title, clustering in argument.items()]
    if isinstance(argument, Iterable) and not isinstance(argument, str) and not hasattr(argument, "shape"):
        argument = list(argument)
        first = argument[0] if argument else ()
        if (isinstance(first, Run | Iterable) and not isinstance(first, str)) or is_estimator(first):
            return [("", clustering) for clustering in argument]
    return [("", argument)]


class Comparison(SteppedResult):
    """The result of `compare`: the aligned steps of its runs, followed by a conclusion."""

    def __init__(
        self,
        entries: Sequence[Entry],
        finding: str = "",
        translate_titles: bool = False,
        view: Any = None,
        sources: Sequence[Path | None] = (),
    ) -> None:
        """`sources` are input files in addition to those of `entries`."""
        self._entries, self._finding, self._translate_titles = entries, finding, translate_titles
        self._view, self._sources = view, [*(entry.context.dataset.source for entry in entries), *sources]

    @property
    def titles(self) -> list[str]:
        """The title of each displayed clustering."""
        return [entry.title for entry in self._align_entries(self._resolve_options({})).entries]

    def __repr__(self) -> str:
        return replace_unprintable(self._align_entries(self._resolve_options({})).format_report())

    @property
    def _has_merge_steps(self) -> bool:
        return any(entry.context.supports(Capability.MERGES) for entry in self._entries)

    def _align_entries(self, options: DisplayOptions) -> AlignedClusterings:
        entries = self._entries
        if self._translate_titles:
            entries = [replace(entry, title=options.translator.format_message(entry.title)) for entry in entries]
        return AlignedClusterings.from_entries(entries, options, self._finding)

    def _build_animation(self, options: DisplayOptions) -> Animation:
        return replace(build_comparison_animation(self._entries, self._align_entries, options), sources=self._sources)

    def _render_step(self, step: int, options: DisplayOptions) -> DisplayList:
        if options.show:
            warn_missing_step_parts(self._align_entries(options), step, options)
        return super()._render_step(step, options)


def compare_starts(
    data: Any,
    k: int | None = None,
    *,
    init: str | Sequence[str] | None = None,
    n_init: int | None = None,
    **options: Any,
) -> Starts:
    """Run an algorithm many times with each of up to three initialization methods, and rank the runs by objective.

    Parameters
    ----------
    data : array-like, DataFrame, mapping, path or Run
        As for `kmeans`. A `Run` supplies its algorithm, data, parameters and seed, so its restarts are reproduced.
    k : int, optional
        The number of clusters. It must be omitted for a `Run`.
    init : str or sequence of str, optional
        The initialization methods. The default is "random" and "k-means++", and the method of a run with restarts.
    n_init : int, optional
        The number of runs for each method. The default is 50, or the number of restarts of a run that has several.
    **options
        Other parameters of `kmeans`. They must be omitted for a `Run`.

    Returns
    -------
    Starts
    """
    if isinstance(data, Run) and (k is not None or options):
        raise InputError("A Run has its own k and parameters. To change them, pass the data instead of the Run.")
    run = data if isinstance(data, Run) else kmeans(data, k, **options)
    run.context.require_capability(Capability.RESTARTS, "compare_starts")
    trace, default_methods, default_n_init = run.context.trace, [*DEFAULT_INIT_METHODS], DEFAULT_N_INIT
    if len(run.restarts) > 1 and trace.initialization is not None:
        default_methods.append(trace.initialization.method)
        default_n_init = min(len(run.restarts), limits.MAX_RESTARTS)
    names = default_methods if init is None else init if isinstance(init, list | tuple) else [init]
    methods = list(dict.fromkeys(validate_choice("Each init", name, INIT_METHODS) for name in names))
    validate_integer("The number of methods in init", len(methods), 1, MAX_INIT_METHODS)
    n_init = validate_integer("n_init", default_n_init if n_init is None else n_init, 1, limits.MAX_RESTARTS)

    seed, traces = run.random_state or 0, []  # a discarded restart has no random_state
    for method in methods:
        rng = np.random.RandomState(seed)
        initializations = (INIT_METHODS[method](trace.points, trace.k, trace.metric, rng) for _ in range(n_init))
        traces += run_restarts(trace.points, initializations, trace.parameters, trace.spec)
    contexts = [replace(run.context, trace=restart, restart_count=1) for restart in traces]
    return Starts(RestartResults(methods, contexts), seed)


class Starts(SteppedResult):
    """The result of `compare_starts`. It has a step for each optimum that was reached, from the worst to the best."""

    def __init__(self, results: RestartResults, random_state: int) -> None:
        self._results, self._random_state = results, random_state

    @property
    def objectives(self) -> dict[str, Floats]:
        """The final objectives of each initialization method's runs, best first."""
        objectives = np.array([context.trace.objective for context in self._results.contexts])
        return {method: make_read_only(objectives[indices]) for method, indices in self._results.ranked_indices.items()}

    @property
    def inertias(self) -> dict[str, Floats]:
        """The final inertias of each initialization method's runs, lowest first, whatever the algorithm."""
        inertias = np.array([run.inertia for run in self.best.restarts])
        ranked_indices = self._results.ranked_indices
        return {method: make_read_only(np.sort(inertias[indices])) for method, indices in ranked_indices.items()}

    @property
    def success_rates(self) -> dict[str, float]:
        """The fraction of each method's runs that end within 0.1% of the best (for a mixture, 0.001 per point)."""
        return {method: count / self._results.n_init for method, count in self._results.count_runs(0).items()}

    @property
    def best(self) -> Run:
        """The run with the best objective. Its `restarts` are all the ranked runs."""
        return Run(self._results.best_context, self._random_state, self._results.contexts)

    def __repr__(self) -> str:
        return replace_unprintable(self._results.format_report(self._resolve_options({})))

    def _build_animation(self, options: DisplayOptions) -> Animation:
        return self._results.build_animation(options)
