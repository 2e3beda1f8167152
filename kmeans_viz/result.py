"""`SteppedResult`: the base class of every result that has steps, such as a run or a comparison."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation, StepLike, StepSelection, resolve_step_index
from kmeans_viz.graphics.display_list import DisplayList
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.limits import MAX_DEFAULT_MERGE_PAGES
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import TIMING_OPTIONS, DisplayOptions, OptionKeywords, reset_options
lazy from kmeans_viz.export.formats import STEP_PLACEHOLDER, PathLike, save_animation, validate_run_output_path
lazy from kmeans_viz.export.player import build_mime_bundle, render_notebook_html
lazy from kmeans_viz.export.video import FrameSequence
lazy from kmeans_viz.views.axes_adapter import plot_page
lazy from kmeans_viz.widgets.notebook import Stepper


def validate_view(view: Any, context: RunContext) -> None:
    """Raise `InputError` now, instead of at drawing time, if `view` does not match the data of `context`."""
    if view is not None:
        _ = context.apply_options(DisplayOptions.from_keywords({"view": view})).projection


class SteppedResult(ABC):
    """A subclass builds an `Animation`, and inherits every output format, the player and the slider."""

    _view: Any = None  # the default `view` option, so that it also applies to a bare result in a notebook

    @abstractmethod
    def _build_animation(self, options: DisplayOptions) -> Animation: ...

    @property
    def steps(self) -> Sequence[StepLike]:
        """The steps in order, each with a `headline` and a `caption`."""
        return self._build_animation(self._resolve_options({})).steps

    @property
    def alt_text(self) -> str:
        """A description of the animation, for the `alt` attribute of an image."""
        return self._build_animation(self._resolve_options({})).get_alt_text()

    def plot(self, step: int = -1, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw one step.

        Parameters
        ----------
        step : int, default=-1
            Index of the step. A negative index counts from the end.
        ax : matplotlib.axes.Axes, optional
            Draw the whole picture, without its caption, inside these axes.
        **options
            Display options; see `kmeans_viz.style`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        still_options = reset_options(self._resolve_options(options), "a still", TIMING_OPTIONS)
        return plot_page(lambda page_options: self._render_step(step, page_options), still_options, ax)

    def save(
        self, path: PathLike, step: int | None = None, *, steps: StepSelection = None, **options: Unpack[OptionKeywords]
    ) -> Path:
        """Write a file. If writing fails, an existing file at `path` is left unchanged.

        Parameters
        ----------
        path : str or path-like
            The suffix selects the format: .gif, .mp4, .webp, .html, .pdf, .pptx, .png or .svg; .vtt or .srt for the
            subtitles of the MP4 with the same options; .txt for a transcript; and .csv for a run.
            With "{step}" in the name, one file is written for each step.
        step : int, optional
            Index of the only step to write.
        steps : slice or iterable of int, optional
            Indices of the steps to write. By default all of them, or the last for a format that holds one.
        **options
            Display options; see `kmeans_viz.style`.

        Returns
        -------
        pathlib.Path
            The path that was written.
        """
        if step is not None and steps is not None:
            raise InputError("Give step or steps, not both.")
        return self._save_steps(path, steps if step is None else step, self._resolve_options(options))

    def frames(self, **options: Unpack[OptionKeywords]) -> FrameSequence:
        """Return the animation at a constant 25 frames per second.

        Parameters
        ----------
        **options
            Display options; see `kmeans_viz.style`.

        Returns
        -------
        sequence of ndarray of shape (height, width, 3)
            RGB frames of dtype uint8, each rendered when it is accessed; RGBA if the background is transparent.
            The attribute `step_indices` gives the step of each frame.
        """
        return FrameSequence(self._build_animation(self._resolve_options(options)))

    def widget(self, **options: Unpack[OptionKeywords]) -> Stepper:
        """Return a Jupyter widget with a slider over the steps.

        Parameters
        ----------
        **options
            Display options; see `kmeans_viz.style`.

        Returns
        -------
        ipywidgets.Box
        """
        return Stepper(self._build_animation(self._resolve_options(options)))

    @property
    def _has_merge_steps(self) -> bool:
        """Whether there is a step for each merge, and so about as many steps as points."""
        return False

    def _resolve_options(self, keywords: OptionKeywords) -> DisplayOptions:
        return DisplayOptions.from_keywords(keywords if self._view is None else {"view": self._view} | keywords)

    def _save_steps(self, path: PathLike, steps: StepSelection, options: DisplayOptions) -> Path:
        animation = self._build_animation(options)
        if steps is None and self._has_merge_steps and len(animation.steps) > MAX_DEFAULT_MERGE_PAGES:
            target = validate_run_output_path(path)
            if target.suffix.lower() in (".pdf", ".pptx") or STEP_PLACEHOLDER in target.name:
                raise InputError(
                    f"Cannot save {str(target)!r}: the run has {len(animation.steps):,} steps, and the limit without "
                    f"the steps argument is {MAX_DEFAULT_MERGE_PAGES:,}. Pass steps=slice(-20, None) for the last 20, "
                    "or steps=slice(None) for all."
                )
        return save_animation(animation, path, steps)

    def _render_step(self, step: int, options: DisplayOptions) -> DisplayList:
        animation = self._build_animation(options)
        frame_key = FrameKey(resolve_step_index(step, len(animation.steps)))
        return animation.create_scene().render_frame(frame_key)

    def _repr_html_(self) -> str:
        """Return the player for marimo, which runs scripts only from this method. Jupyter uses the MIME bundle."""
        return render_notebook_html(self._build_animation(self._resolve_options({})))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        return build_mime_bundle(self._build_animation(self._resolve_options({})))
