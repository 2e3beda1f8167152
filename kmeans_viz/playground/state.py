"""The playground's immutable state, the data sets that it can load, and its log of results."""

import csv
import io
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats, make_read_only
from kmeans_viz.data.dataset import Dataset, escape_csv_formula
from kmeans_viz.data.generated import GENERATORS, blobs
from kmeans_viz.errors import InputError
from kmeans_viz.fitting import Init, transform_dataset
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.playground.settings import ALGORITHM_ENTRIES, DEFAULT_SETTINGS, AlgorithmEntry, Settings, suggest_eps
from kmeans_viz.run import Run

NEW_STROKE_ID = "new"  # until the history assigns an ID
USER_SOURCE, BLANK_SOURCE = "user", "blank"
# Translators: the names of data sets in a menu.
SOURCE_LABELS = {
    USER_SOURCE: mark_translatable("your data"),
    "blobs": mark_translatable("blobs"),
    "uniform": mark_translatable("uniform"),
    "rings": mark_translatable("rings"),
    "moons": mark_translatable("moons"),
    "stretched": mark_translatable("stretched"),
    "unequal-spreads": mark_translatable("unequal spreads"),
    "unequal-sizes": mark_translatable("unequal sizes"),
    "outliers": mark_translatable("outliers"),
    "badly-scaled": mark_translatable("badly scaled"),
    "customers": mark_translatable("customers"),
    BLANK_SOURCE: mark_translatable("blank"),
}


class DataSource(NamedTuple):
    """An item of the Data menu and, for a generated data set, the generator's arguments."""

    name: str
    n: int = 300
    spread: float = 1.0
    seed: int = 0


@dataclass(frozen=True, eq=False)
class PlaygroundState:
    """The points and the arguments that determine the playground's run."""

    dataset: Dataset
    source: DataSource
    k: int
    method: str = "random"
    seed: int = 0
    explicit_init: Init | None = None  # overrides `method`: centroids placed by hand, or the caller's `init`
    standardize: bool = False
    stroke_id: str = ""  # the history entry that last changed the points, or "" if they are as loaded from `source`
    algorithm: str = "kmeans"
    settings: Settings = field(default_factory=dict)  # of any algorithm; a missing one has its default

    @property
    def algorithm_entry(self) -> AlgorithmEntry:
        return ALGORITHM_ENTRIES[self.algorithm]

    @property
    def has_initialization(self) -> bool:
        """Whether the algorithm starts from k centroids, which can be placed by hand."""
        return self.algorithm_entry.spec.supports(Capability.RESTARTS)

    @cached_property
    def algorithm_arguments(self) -> Settings:
        """The keyword arguments that only the selected algorithm takes."""
        settings = {**DEFAULT_SETTINGS, **self.settings}
        return {
            name: settings[name] if name in settings else suggest_eps(self.clustered_points)
            for name in self.algorithm_entry.setting_names
        }

    @property
    def clustered_points(self) -> Floats:
        """The points (n, d) after any standardization."""
        if not (self.standardize and len(self.dataset.points)):
            return self.dataset.points
        return transform_dataset(self.dataset, METRICS["euclidean"], self.standardize)[1]

    @property
    def manual_centroids(self) -> Floats:
        """The centroids placed by hand in the data's units, shape (k, d), or (0, d) if there are none."""
        return self.explicit_init if isinstance(self.explicit_init, np.ndarray) else self.dataset.points[:0]

    @property
    def init_key(self) -> Hashable:
        """A value that is equal for states with the same initialization."""
        if self.explicit_init is None:
            return self.method, self.seed
        return self.explicit_init.tobytes() if isinstance(self.explicit_init, np.ndarray) else id(self.explicit_init)

    @property
    def _is_cleared(self) -> bool:
        return self.has_initialization and isinstance(self.explicit_init, np.ndarray) and not len(self.explicit_init)

    @property
    def _min_point_count(self) -> int:
        return self.k if self.algorithm_entry.takes_k else 1

    def with_centroids(self, centroids: Floats) -> PlaygroundState:
        return replace(self, explicit_init=centroids, k=len(centroids) or self.k)

    def with_default_eps(self) -> PlaygroundState:
        """Return a state whose `eps` suits its points, for use after their scale has changed."""
        return replace(self, settings={name: value for name, value in self.settings.items() if name != "eps"})

    def with_points(self, keep: slice | np.ndarray = slice(None), add: Floats | None = None) -> PlaygroundState:
        """Return a state with the points that `keep` selects, then `add`. Added points are named +1, +2 and so on."""
        dataset, names = self.dataset, None
        added = dataset.points[:0] if add is None else add
        if dataset.names is not None:
            kept = np.array(dataset.names, object)[keep].tolist()
            last = max((int(name[1:]) for name in kept if name[:1] == "+" and name[1:].isdecimal()), default=0)
            names = (*kept, *(f"+{last + number}" for number in range(1, len(added) + 1)))
        edited = replace(
            create_dataset(np.vstack([dataset.points[keep], added]), dataset.columns, names),
            has_column_names=dataset.has_column_names,
            source=dataset.source,  # so that saving still cannot overwrite the input file
            csv_dialect=dataset.csv_dialect,
        )
        return replace(
            self,
            dataset=edited,
            stroke_id=NEW_STROKE_ID,
            explicit_init=self.explicit_init if isinstance(self.explicit_init, np.ndarray) else None,  # rows have moved
            settings={**self.settings, **self.algorithm_arguments},  # a default must not follow the points
        )

    def try_fit(self, single_iteration: bool = False) -> Run | None:
        """Return the run, or None in the cases that `describe_problem` explains. A drag needs a `single_iteration`."""
        if not len(self.dataset.points) or self._is_cleared:
            return None
        try:
            return _fit_run(self, 1 if single_iteration and self.has_initialization else 300)
        except InputError:
            return None

    def check_limits(self) -> None:
        """Raise `InputError` if the points exceed the algorithm's limits. Too few are allowed, as more can be drawn."""
        if (
            not (self._is_cleared or self.try_fit(single_iteration=True))
            and self._count_distinct_points() >= self._min_point_count
        ):
            _fit_run(self, 1)

    def describe_problem(self, translator: Translator) -> str:
        """Explain why `try_fit` returns None."""
        if not len(self.dataset.points):
            return translator.format_message("There are no points. Spray some, or choose a data set.")
        if self._is_cleared:
            return translator.format_message(
                "There are no centroids. Click the plot to place some, or ask for a new start."
            )
        try:
            self.check_limits()
        except InputError as error:
            return str(error)
        return translator.format_plural(
            "k is {k}, but there is only {n} distinct point. Use fewer centroids or more points.",
            "k is {k}, but there are only {n} distinct points. Use fewer centroids or more points.",
            self._count_distinct_points(),
            k=translator.format_integer(self.k),
        )

    def _count_distinct_points(self) -> int:
        return len(np.unique(self.dataset.points, axis=0))


@lru_cache(1)  # validating, showing and saving a state each need its run
def _fit_run(state: PlaygroundState, max_iter: int) -> Run:
    arguments: dict[str, Any] = {"standardize": state.standardize, **state.algorithm_arguments}
    if state.algorithm_entry.takes_k:
        arguments["k"] = state.k
    if state.algorithm_entry.takes_seed:
        arguments["random_state"] = state.seed
    if state.has_initialization:
        arguments |= {
            "init": state.method if state.explicit_init is None else state.explicit_init,
            "max_iter": max_iter,
        }
    return state.algorithm_entry.function(state.dataset, **arguments)


class DataSourceCatalog:
    """The data sets of the Data menu: the caller's data, the generated data sets (with `k` blobs), and no points."""

    def __init__(self, user_dataset: Dataset | None, k: int) -> None:
        self.user_dataset, self.k = user_dataset, k
        self.generators = GENERATORS | {"blobs": GENERATORS["blobs"]._replace(generate=partial(blobs, centers=k), k=k)}

    def get_menu_items(self, translator: Translator) -> dict[str, str]:
        """Return the translated label of each source, by name."""
        names = [*([] if self.user_dataset is None else [USER_SOURCE]), *self.generators, BLANK_SOURCE]
        return {name: translator.format_message(SOURCE_LABELS.get(name, name)) for name in names}

    def load_dataset(self, source: DataSource) -> Dataset:
        if generator := self.generators.get(source.name):
            return generator.create_dataset(n=source.n, spread=source.spread, random_state=source.seed)
        if source.name == USER_SOURCE and self.user_dataset is not None:
            return self.user_dataset
        return create_dataset(np.empty((0, 2)))

    def apply_source(self, state: PlaygroundState, source: DataSource) -> PlaygroundState:
        """Return `state` with the points of `source`. Selecting another data set also selects its default k."""
        default_ks = {USER_SOURCE: self.k} | {name: generator.k for name, generator in self.generators.items()}
        k = state.k if source.name == state.source.name else default_ks.get(source.name, state.k)
        dataset = self.load_dataset(source)
        changed = replace(state, dataset=dataset, source=source, k=k, explicit_init=None, stroke_id="")
        if source.name == state.source.name and not state.stroke_id:  # the same kind of points, for the same eps
            return replace(changed, settings={**state.settings, **state.algorithm_arguments})
        return changed.with_default_eps()


class Outcome(NamedTuple):
    """The result of one initialization."""

    state: PlaygroundState
    score: float
    rank: tuple[bool, float]  # `Trace.rank`


class OutcomeLog:
    """The results so far. They are comparable only for the same points, scaling, k, algorithm and arguments."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, dict[Hashable, Outcome]] = {}

    def record_outcome(self, state: PlaygroundState, context: RunContext) -> None:
        self._get_comparable(state)[state.init_key] = Outcome(state, context.steps[-1].score, context.trace.rank)

    def list_comparable(self, state: PlaygroundState) -> list[Outcome]:
        """Return the outcomes that are comparable with that of `state`, in the order of recording."""
        return list(self._get_comparable(state).values())

    def get_best_score(self, state: PlaygroundState) -> float | None:
        outcomes = self.list_comparable(state)
        return min(outcomes, key=lambda outcome: outcome.rank).score if outcomes else None

    def find_unused_seed(self, state: PlaygroundState) -> int:
        seeds = (seed % 2**32 for seed in itertools.count(state.seed + 1))
        return next(seed for seed in seeds if (state.method, seed) not in self._get_comparable(state))

    def _get_comparable(self, state: PlaygroundState) -> dict[Hashable, Outcome]:
        key = state.dataset, state.standardize, state.k, state.algorithm, *state.algorithm_arguments.values()
        return self._outcomes.setdefault(key, {})


def create_dataset(points: Floats, columns: Sequence[str] = (), names: Sequence[str] | None = None) -> Dataset:
    """Create a data set with nothing but `points` (n, d) and their `names`. The default `columns` are x and y."""
    headings, rows = tuple(columns) or ("x", "y"), make_read_only(np.arange(len(points)))
    create_frame = partial(_create_frame, points, names, headings)
    return Dataset(make_read_only(points), headings, bool(columns), names, rows, len(points), (), None, create_frame)


def format_csv(dataset: Dataset) -> str:
    """Format the points at full precision, after their names if they have any."""
    file, dialect = io.StringIO(), dataset.csv_dialect
    rows = [[escape_csv_formula(column) for column in dataset.columns]]
    rows += [[repr(value).replace(".", dialect.decimal) for value in point] for point in dataset.points.tolist()]
    if dataset.names is not None:
        rows = [[escape_csv_formula(name), *row] for name, row in zip(["name", *dataset.names], rows, strict=True)]
    csv.writer(file, delimiter=dialect.separator).writerows(rows)
    return file.getvalue()


def _create_frame(points: Floats, names: Sequence[str] | None, columns: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(points.copy(), index=None if names is None else list(names), columns=list(columns))
