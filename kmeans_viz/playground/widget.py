"""The playground's Jupyter widget and its public methods."""

from pathlib import Path

from kmeans_viz.arrays import Floats
from kmeans_viz.errors import InputError
from kmeans_viz.export.formats import PathLike, validate_output_path, write_files
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions, OptionKeywords
from kmeans_viz.playground.controller import PlaygroundController
from kmeans_viz.playground.history import History
from kmeans_viz.playground.state import PlaygroundState
from kmeans_viz.run import Run
from kmeans_viz.widgets.controller import Event
from kmeans_viz.widgets.notebook import NotebookWidget
lazy from kmeans_viz.playground.page import write_page

kernel_history = History()  # shared by all playgrounds


class StyledRun(Run):
    """A run whose default display options are those of its playground, not those of the active style."""

    def __init__(self, context: RunContext, random_state: int) -> None:
        self._base_options = context.options
        super().__init__(context, random_state)

    def _resolve_options(self, keywords: OptionKeywords) -> DisplayOptions:
        return self._base_options.merge_keywords(keywords, explicit=True)


class Playground(NotebookWidget[PlaygroundController]):
    """The ipywidgets box that `playground` returns."""

    _run: tuple[PlaygroundState, Run | None] | None = None

    @property
    def run(self) -> Run | None:
        """The complete run of the current state, with the playground's display options. None if there is no run."""
        with self._lock:
            state = self.controller.state
            if self._run is None or self._run[0] is not state:
                context = self.controller.fit_full_context()
                self._run = state, StyledRun(context, state.seed) if context else None
            return self._run[1]

    @property
    def points(self) -> Floats:
        """A copy of the points, shape (n, d)."""
        return self.controller.state.dataset.points.copy()

    def undo(self) -> None:
        """Revert the last change, if there is one."""
        self._activate_control("undo")

    def redo(self) -> None:
        """Reapply the last undone change, if there is one."""
        self._activate_control("redo")

    def new_start(self) -> None:
        """Choose new initial centroids with an unused seed."""
        self._activate_control("new-start")

    def clear_centroids(self) -> None:
        """Remove all centroids, so that new ones can be placed by hand."""
        self._activate_control("clear")

    def save(self, path: PathLike, runtime: PathLike | None = None) -> Path:
        """Write the current points and initialization as a web page that needs no kernel, or as a board.

        Parameters
        ----------
        path
            An .html file for a page, or a .json file for a board, which `playground` and the page can open.
        runtime
            The URL of a copy of Pyodide, or its directory relative to the page. By default the page loads Pyodide's
            public distribution.

        Returns
        -------
        Path
            The file written.
        """
        with self._lock:
            datasets = self.controller.sources.user_dataset, self.controller.state.dataset
            target = validate_output_path(
                path, [".html", ".json"], *(dataset.source for dataset in datasets if dataset)
            )
            if target.suffix.lower() == ".html":
                write_page(self.controller, target, runtime)
            elif runtime is None:
                write_files([target], [self.controller.format_board().encode()])
            else:
                raise InputError(f"runtime applies to an .html page, but {str(target)!r} is a board.")
            return target

    def _activate_control(self, control: str) -> None:
        with self._sync_changes():
            self.controller.handle_event(Event("set", name=control))

    def _get_still_index(self) -> int:
        return self.controller.last_index
