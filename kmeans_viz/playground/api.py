"""The public `playground` function. Its other modules load on the first call, because they need ipywidgets."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from kmeans_viz import limits
from kmeans_viz.algorithms.initialization import INIT_METHODS
from kmeans_viz.clustering import kmeans
from kmeans_viz.data.columns import ColumnSelector
from kmeans_viz.data.loading import find_table_parameter, load_dataset
from kmeans_viz.errors import InputError, validate_boolean, validate_choice, validate_integer
from kmeans_viz.fitting import Init, Partition, Rows, resolve_seed
from kmeans_viz.options import DisplayOptions, Embedding, OptionKeywords, reset_options
lazy from kmeans_viz.playground import board
lazy from kmeans_viz.playground.controller import PlaygroundController
lazy from kmeans_viz.playground.scene import FittedState
lazy from kmeans_viz.playground.settings import ALGORITHM_ENTRIES, validate_settings
lazy from kmeans_viz.playground.state import BLANK_SOURCE, USER_SOURCE, DataSource, DataSourceCatalog, PlaygroundState
lazy from kmeans_viz.playground.widget import Playground, kernel_history
lazy from kmeans_viz.widgets.controller import Event

DEFAULT_K = 3


def playground(
    data: Any = None,
    k: int | None = None,
    *,
    algorithm: str = "kmeans",
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    standardize: bool = False,
    init: Init = "random",
    random_state: int | None = 0,
    encoding: str | None = None,
    linkage: str | None = None,
    eps: float | None = None,
    min_samples: int | None = None,
    **options: Unpack[OptionKeywords],
) -> Playground:
    """Create a widget in which to drag centroids, draw points and step through the resulting run.

    Parameters
    ----------
    data, columns, exclude_columns, encoding
        As in `kmeans`. None gives k blobs, and an empty list gives an empty plot. One column is drawn as a number
        line. More than two are projected on two principal components, where centroids can be dragged but points
        cannot be added or erased. `data` may also be a board: its .json file or its link. A board determines every
        other argument but `options`.
    k
        The initial number of centroids: 3, unless `init` determines it.
    algorithm
        The name of a clustering function, such as "kmeans" or "dbscan". A menu switches between them.
    standardize, init, random_state
        As in `kmeans`. The controls can change them.
    linkage, eps, min_samples
        As in `agglomerative` and `dbscan`. By default `eps` is chosen from the points.
    **options
        Display options.

    Returns
    -------
    Playground
        Its `run` and `points` return the current state, and `save` writes it as a web page or a board.
    """
    display_options, seed = DisplayOptions.from_keywords(options), resolve_seed(random_state)
    display_options = reset_options(display_options, "a playground", ["annotations"])  # its points change
    if isinstance(display_options.view, Embedding) or len(display_options.view or ()) > 2:
        if "view" in display_options.explicit:
            raise InputError("view must be two column names: a playground cannot drag in an embedding or a 3-D view.")
        display_options = replace(display_options, view=None)
    settings = {"linkage": linkage, "eps": eps, "min_samples": min_samples}
    settings = {name: value for name, value in settings.items() if value is not None}
    table_parameter = find_table_parameter(columns, exclude_columns, encoding)
    if opened := _read_board(data):
        is_given = {
            "k": k is not None,
            "algorithm": algorithm != "kmeans",
            "standardize": bool(standardize),
            "init": not (isinstance(init, str) and init == "random"),
            "random_state": random_state != 0,
        }
        if name := table_parameter or next((name for name in [*settings, *is_given] if is_given.get(name, True)), ""):
            raise InputError(f"{name} cannot be passed with a board, which stores its own.")
        state, step_index = opened
        return _create_playground(state, state.k, display_options, step_index)
    if data is None and table_parameter:
        raise InputError(f"{table_parameter} applies to data, but data is None.")
    is_empty = (isinstance(data, list | tuple | dict) and not data) or getattr(data, "shape", ())[:1] == (0,)
    user_dataset = None if data is None or is_empty else load_dataset(data, columns, encoding, exclude_columns)
    source = DataSource(BLANK_SOURCE if is_empty else "blobs" if user_dataset is None else USER_SOURCE)
    initial_k = DEFAULT_K if k is None else validate_integer("k", k, 1, limits.MAX_K)
    state = PlaygroundState(
        DataSourceCatalog(user_dataset, initial_k).load_dataset(source),
        source,
        initial_k,
        seed=seed,
        standardize=validate_boolean("standardize", standardize),
        algorithm=validate_choice("algorithm", algorithm, ALGORITHM_ENTRIES),
        settings=validate_settings(settings),
    )
    if isinstance(init, str):
        state = replace(state, method=validate_choice("init", init, INIT_METHODS))
    elif is_empty:
        raise InputError("init must be the name of a method when data is empty, as a blank playground has no points.")
    else:
        centroids = kmeans(state.dataset, k, init=init, max_iter=1).steps[1].centroids
        explicit_init = init if isinstance(init, Rows | Partition) else centroids
        state = replace(state, k=len(centroids), explicit_init=explicit_init)
    state.check_limits()
    return _create_playground(state, initial_k if user_dataset is None else state.k, display_options)


def _create_playground(
    state: PlaygroundState, default_k: int, options: DisplayOptions, step_index: int | None = None
) -> Playground:
    if {"point", "view"} & options.explicit and (context := FittedState(state, options, single_iteration=True).context):
        _ = context.selected_point, context.projection  # these raise for a point or a column that the data lacks
    sources = DataSourceCatalog(state.dataset if state.source.name == USER_SOURCE else None, default_k)
    controller = PlaygroundController(state, sources, options, kernel_history)
    if step_index is not None:
        controller.handle_event(Event("go", value=step_index))
    return Playground(controller)


def _read_board(data: object) -> tuple[PlaygroundState, int] | None:
    """Return the state and step index of `data` if it is a link or a board's file. Other files hold tables."""
    if isinstance(data, str) and board.FRAGMENT_PREFIX in data:
        return board.parse_board(board.decode_link(data))
    if not (isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith(".json")):
        return None
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        with path.open("rb") as file:
            content = file.read(board.MAX_BOARD_BYTES + 1)
    except OSError, ValueError:
        return None  # `load_dataset` reports the cause
    if f'"{board.BOARD_FORMAT}"'.encode() not in content:
        return None
    state, step_index = board.parse_board(content)
    return replace(state, dataset=replace(state.dataset, source=path.resolve())), step_index
