"""The plan of a run's animation: each step's transitions, brief text and question, and the poster.

The first iteration is explained one idea at a time, the second is shown in full, and later ones are abbreviated.
"""

from dataclasses import replace

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.graphics.animation import Question, Transition
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.model.context import RunContext, Step

MAX_DETAILED_ROUNDS = 6  # of a hand-sized run, shown in full
REASSIGNMENT_PAUSE_MS, ROUTINE_ASSIGNMENT_PAUSE_MS, ROUTINE_MOTION_PAUSE_MS = 1900, 880, 40


def build_transitions(step: Step) -> tuple[Transition, ...]:
    """Return the transitions that lead from the previous step to `step`."""
    context, generator = step.context, step.context.caption_generator
    is_detailed = step.role is PhaseRole.DONE or (context.is_hand_sized and step.round_number <= MAX_DETAILED_ROUNDS)
    plain = Transition(
        motion_ms=step.motion_ms,
        is_routine=not is_detailed and generator.is_routine(step),
        is_representative=step.role in (PhaseRole.INIT, PhaseRole.ASSIGN),
        is_idle=step.is_idle,
    )
    plain = generator.adjust_transition(step, plain)
    if plain.is_fast_forward:  # a run can have thousands of these, so their captions are not generated here
        return (plain,)
    caption = generator.generate_caption(step)
    plain = replace(plain, motion_text=step.build_frame_text(caption.action) if caption.outcome else None)
    if context.selected_point is not None:  # every step is captioned with that point's distances
        return (replace(plain, motion_text=None, is_routine=False),)
    if not context.options.is_visible("caption"):  # the other transitions only make sense with their captions
        return (plain,)
    if step.role is PhaseRole.DATA:
        n = len(context.trace.points)
        text = context.translator.format_plural(
            "The {n} grey point has no cluster yet.", "The {n} grey points have no cluster yet.", n
        )
        return (Transition(text=step.build_frame_text(text), fades_in=True),)
    if step.role is PhaseRole.DONE:
        return generator.build_final_transitions(step, caption)
    is_last = step.index == len(context.steps) - 2 and context.trace.stop_reason == "settled"
    # The assignment that changes nothing is the reason to stop, so it is never routine.
    if is_last and step.role is PhaseRole.ASSIGN and not len(step.changed_points):
        # The headline of Lloyd's assignment states that reason, and the next step's caption explains it.
        is_brief = context.supports(Capability.LLOYD_STEPS) and not is_detailed
        pause_text = step.build_frame_text() if is_brief else plain.motion_text
        return (replace(plain, motion_ms=0, text=pause_text, motion_text=None, is_routine=False),)
    is_first = step.round_number == 1 or (step.role is PhaseRole.INIT and step.index == 1)
    if is_first and context.trace.k > 1 and (introduction := generator.build_introduction(step, caption)):
        return *introduction, replace(plain, is_redundant=True)
    if is_detailed or not context.supports(Capability.LLOYD_STEPS):
        return (plain,)
    if plain.is_routine:  # one pause in each iteration is easier to follow than three short ones
        pause_ms = ROUTINE_ASSIGNMENT_PAUSE_MS if step.role is PhaseRole.ASSIGN else ROUTINE_MOTION_PAUSE_MS
        return (replace(plain, min_pause_ms=pause_ms),)
    if step.round_number == 2 and step.role is PhaseRole.PREVIEW and caption.outcome:  # only the outcome is new
        return (replace(plain, text=step.build_frame_text(caption.outcome), motion_text=step.build_frame_text()),)
    return (replace(plain, min_pause_ms=REASSIGNMENT_PAUSE_MS) if step.role is PhaseRole.ASSIGN else plain,)


def build_brief_text(step: Step) -> FrameText:
    """Return text for `step` that changes little between steps, so that it can be read in a fast animation."""
    context, generator = step.context, step.context.caption_generator
    if step.role is PhaseRole.DONE:
        return generator.build_final_brief_text(step, generator.generate_caption(step))
    if step.round_number == 0:
        return _build_poster_text(context)
    if (line := step.phase_spec.line) is not None and line >= context.trace.spec.loop_lines.stop > 0:  # after the loop
        return FrameText(step.headline, "", step.counter)
    caption, counter_suffix = generator.describe_fast_forward(step)
    counter = " · ".join(filter(None, [step.counter, counter_suffix]))
    return FrameText(context.translator.format_message(generator.loop_headline), caption, counter)


def build_poster_key(context: RunContext) -> FrameKey:
    """Return the frame that shows the result under the algorithm's title and subtitle."""
    return FrameKey(len(context.steps) - 1, transition="poster", text=_build_poster_text(context))


def build_question(step: Step) -> Question | None:
    """Return a question about the centroid that moves farthest in `step`; None if no centroid visibly moves."""
    context, clusters = step.context, step.moved_clusters
    if step.is_idle or not len(clusters) or not context.options.is_visible("centroids"):
        return None
    before = context.projection.project_centroids(step.previous.clustered_centroids)
    after = context.projection.project_centroids(step.clustered_centroids)
    distances = np.linalg.norm((after - before) / context.projection.unit, axis=1)
    cluster = int(clusters[distances[clusters].argmax()])
    text = context.translator.format_message("Where will centroid {name} move?", name=context.get_cluster_name(cluster))
    return Question(text, cluster, tuple(after[cluster].tolist()))


def _build_poster_text(context: RunContext) -> FrameText:
    translator, generator = context.translator, context.caption_generator
    title = translator.format_message(generator.title or context.trace.spec.name)
    return FrameText(title, translator.format_message(generator.subtitle))
