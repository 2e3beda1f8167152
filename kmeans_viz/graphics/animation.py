"""`Animation`: steps, their transitions and a scene. It is all that a file format, the player or a widget needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.graphics.display_list import DisplayList, FrameText
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.options import DisplayOptions

type StepSelection = int | slice | Iterable[int] | None


class StepLike(Protocol):
    """The text of a step, whether of a run or of another stepped result."""

    @property
    def headline(self) -> str: ...
    @property
    def caption(self) -> str: ...
    @property
    def counter(self) -> str: ...
    @property
    def iteration(self) -> int: ...


@dataclass(frozen=True)
class StepText:
    """A step that has only text, such as a step of a comparison."""

    headline: str
    caption: str
    counter: str = ""
    iteration: int = 0

    def format_paragraph(self, translator: Translator) -> str:
        """Return the headline, closed as a sentence, followed by the caption."""
        # Translators: a headline, closed as a sentence.
        headline = translator.format_message("{headline}.", headline=self.headline)
        return translator.join_sentences(headline, self.caption)


@dataclass(frozen=True)
class Transition:
    """A motion followed by a pause. The last transition of a step has no name and ends on the step's keyframe."""

    name: str = ""
    motion_ms: int = 0
    text: FrameText | None = None  # during the pause; the step's text by default
    motion_text: FrameText | None = None  # during the motion, where `text` is not true yet
    min_pause_ms: int = 240  # the pause is longer if its text takes longer to read
    is_routine: bool = False  # explained in an earlier iteration, so it gets brief text and a short pause
    is_redundant: bool = False  # the step's earlier transitions have shown the same
    is_representative: bool = True  # may stand for its iteration in a fast-forward
    is_idle: bool = False  # no later change is visible, so an animation skips to the last step
    is_fast_forward: bool = False  # an animation of the whole run always fast-forwards it
    fades_in: bool = False  # its picture does not follow from the previous one, which therefore fades out first


@dataclass(frozen=True)
class Question:
    """A prompt shown before a step, which the viewer answers by clicking on the scatter plot."""

    text: str
    cluster: int  # guesses are drawn in this cluster's color
    answer: tuple[float, float]  # in data coordinates


@dataclass(frozen=True, eq=False)
class Scene:
    """A page and the text of each step."""

    page: Page
    get_text: Callable[[int], FrameText] = lambda index: FrameText()
    get_annotation_indices: Callable[[int], tuple[int, ...] | None] = lambda index: None

    def render_frame(self, frame_key: FrameKey) -> DisplayList:
        text, indices = frame_key.text or self.get_text(frame_key.index), self.get_annotation_indices(frame_key.index)
        return self.page.render_frame(replace(frame_key, text=text, annotation_indices=indices))


@dataclass(frozen=True, eq=False)
class Animation:
    """A stepped result in one set of options. Callables that take an int take a step index."""

    steps: Sequence[StepLike]
    options: DisplayOptions
    get_alt_text: Callable[[], str]
    build_scene: Callable[[DisplayOptions], Scene]
    plan_transitions: Callable[[int], Sequence[Transition]] = lambda index: (Transition(),)
    format_brief_text: Callable[[int], FrameText] | None = None  # the headline alone by default
    poster: FrameKey | None = None  # shown where the animation cannot play; with text, also its first frame
    get_table_html: Callable[[int], str] = lambda index: ""
    get_question: Callable[[int], Question | None] = lambda index: None
    rotating_steps: frozenset[int] = frozenset()  # a 3-D view rotates during the pause of these steps
    sources: Sequence[Path | None] = ()  # the input file of each dataset, which saving must not overwrite
    default_title: str = ""  # of a document, for an algorithm that is not related to k-means

    def __post_init__(self) -> None:
        self.options.validate_captions(len(self.steps))

    @property
    def title(self) -> str:
        """The title of a document that contains the animation."""
        options = self.options
        return options.title or self.default_title or options.translator.format_message("k-means, step by step")

    def create_scene(self, options: DisplayOptions | None = None) -> Scene:
        """Return a new scene. `options` can change its size and visible parts, but not its text."""
        scene = self.build_scene(options or self.options)
        return replace(scene, get_text=self.get_text, get_annotation_indices=self._get_annotation_indices)

    def get_text(self, index: int) -> FrameText:
        step = self.steps[index]
        return self._customize_text(index, FrameText(step.headline, step.caption, step.counter))

    def get_brief_text(self, index: int) -> FrameText:
        """Return text that is short enough for a routine or fast-forwarded step."""
        text = self.format_brief_text(index) if self.format_brief_text else self.get_text(index)._replace(caption="")
        return self._customize_text(index, text)

    def get_transitions(self, index: int) -> Sequence[Transition]:
        """Return the transitions of a step. A step with a custom caption has only its motion."""
        transitions = self.plan_transitions(index)
        if index in self._custom_captions:
            return (Transition(motion_ms=transitions[-1].motion_ms),)
        if not self.is_customized(index):
            return transitions
        return [
            replace(
                transition,
                text=transition.text and self._customize_text(index, transition.text),
                motion_text=transition.motion_text and self._customize_text(index, transition.motion_text),
                is_routine=False,
            )
            for transition in transitions
        ]

    def get_new_annotations(self, index: int) -> Sequence[str]:
        """Return the text of each annotation that step `index` shows and the previous step does not."""
        shown, previous = (self._get_annotation_indices(step) or () for step in (index, index - 1))
        return [self.options.annotations[item].text for item in shown if item not in previous]

    def is_customized(self, index: int) -> bool:
        """Return whether step `index` has new text by the user, so that an animation must not skip it."""
        return (
            index in self._custom_captions or index in self._custom_headlines or bool(self.get_new_annotations(index))
        )

    def _customize_text(self, index: int, text: FrameText) -> FrameText:
        headline = self._custom_headlines.get(index, text.headline)
        return text._replace(headline=headline, caption=self._custom_captions.get(index, text.caption))

    def _get_annotation_indices(self, index: int) -> tuple[int, ...] | None:
        return self.options.select_annotations(index, len(self.steps)) if self.options.annotations else None

    @cached_property
    def _custom_headlines(self) -> dict[int, str]:
        return self.options.resolve_headlines(len(self.steps))

    @cached_property
    def _custom_captions(self) -> dict[int, str]:
        return self.options.resolve_captions(len(self.steps))


def resolve_step_index(step: object, step_count: int) -> int:
    """Return `step` as a non-negative index. A negative `step` counts from the end."""
    return validate_integer("step", step, -step_count, step_count - 1) % step_count


def resolve_step_indices(steps: StepSelection, step_count: int) -> Sequence[int]:
    """Return the sorted indices that `steps` selects; all of them for None."""
    if steps is None or isinstance(steps, slice):
        try:
            indices: Sequence[int] = range(step_count)[steps or slice(None)]
        except (TypeError, ValueError) as error:
            raise InputError(f"steps={steps!r} cannot be used: {error}.") from None
    else:
        selected = steps if np.iterable(steps) and not isinstance(steps, str) else [steps]
        indices = [resolve_step_index(step, step_count) for step in selected]
    if not indices:
        raise InputError(f"steps={steps!r} selects none of the steps, whose indices are 0 to {step_count - 1}.")
    return sorted(set(indices))
