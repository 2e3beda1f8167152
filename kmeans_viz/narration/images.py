"""The text and transitions for a photograph or an image stack, as a wrapper around an algorithm's own."""

import math

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.data.images import LayoutNote
from kmeans_viz.graphics.animation import Transition
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import Caption, CaptionGenerator, describe_objective, describe_objective_change
from kmeans_viz.narration.kmeans import describe_assignment_gain, describe_empty_clusters
from kmeans_viz.narration.transitions import build_transitions

MAX_DETAILED_IMAGE_ROUNDS = 3  # later iterations show only their assignment
MAX_UNSKIPPED_ROUNDS = 10  # then only every second iteration is shown, then every fourth, and so on


class ImageCaptionGenerator(CaptionGenerator):
    """Rewords an algorithm's captions for image data. No caption refers to a mark, so all hold on a scatter plot."""

    measure_message: str
    assign_message: str
    update_message: str

    def __init__(self, generator: CaptionGenerator) -> None:
        self.algorithm_generator = generator
        self.title, self.loop_headline = generator.title, generator.loop_headline
        self.center_name, self.chart_footnote = generator.center_name, generator.chart_footnote
        self.names_kmeans = generator.names_kmeans

    def generate_headline(self, step: Step) -> str:
        return self.algorithm_generator.generate_headline(step)

    def generate_caption(self, step: Step) -> Caption:
        context, translator = step.context, step.context.translator
        switch_count = len(step.label_switches[0])
        match step.role:
            case PhaseRole.INIT if context.initialization.is_sequential and step.centroid_count > 1:
                action = translator.format_message(
                    "A point far from the earlier centroids is more likely to become the next one."
                )
                return Caption(action)
            case PhaseRole.PREVIEW:
                switches = translator.format_plural(
                    "{n} of them will change cluster.", "{n} of them will change cluster.", switch_count
                )
                no_switch = translator.format_message("None of them will change cluster.")
                return Caption(
                    translator.format_message(self.measure_message),
                    (switches if switch_count else no_switch) if step.round_number > 1 else "",
                )
            case PhaseRole.ASSIGN if self.names_kmeans:
                outcome = describe_objective(step)
                if step.round_number > 1:
                    switches = translator.format_plural(
                        "{n} of them changes cluster.", "{n} of them change cluster.", switch_count
                    )
                    switches = switches if switch_count else translator.format_message("None of them changes cluster.")
                    outcome = translator.join_sentences(switches, describe_assignment_gain(step))
                outcome = translator.join_sentences(describe_empty_clusters(step), outcome)
                return Caption(translator.format_message(self.assign_message), outcome)
            case PhaseRole.UPDATE if (
                self.names_kmeans and context.trace.metric.center_name == "mean" and step.previous.sizes.all()
            ):
                outcome = describe_objective_change(step, len(step.moved_clusters) > 0)
                return Caption(translator.format_message(self.update_message), outcome)
        return self.algorithm_generator.generate_caption(step)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        caption, counter_suffix = self.algorithm_generator.describe_fast_forward(step)
        if step.round_number > MAX_UNSKIPPED_ROUNDS:
            caption = step.context.translator.format_message("Fast-forward")
        return caption, counter_suffix

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        notes = (note for note in context.dataset.notes if not isinstance(note, LayoutNote))
        texts = (note.format_text(context.translator) for note in notes)
        return *self.algorithm_generator.generate_footnotes(context), *texts

    def build_image_ending(self, step: Step) -> tuple[Transition, ...]:
        """Return the transitions of the last step in an image view."""
        return (Transition(),)

    # The rest is the algorithm's own.

    def is_routine(self, step: Step) -> bool:
        return self.algorithm_generator.is_routine(step)

    def build_final_transitions(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        return self.algorithm_generator.build_final_transitions(step, caption)

    def build_final_brief_text(self, step: Step, caption: Caption) -> FrameText:
        return self.algorithm_generator.build_final_brief_text(step, caption)

    def generate_mark_footnotes(self, context: RunContext) -> tuple[str, ...]:
        return self.algorithm_generator.generate_mark_footnotes(context)

    def format_setting(self, context: RunContext) -> str:
        return self.algorithm_generator.format_setting(context)

    def generate_alt_text(self, context: RunContext) -> str:
        return self.algorithm_generator.generate_alt_text(context)

    def format_report(self, context: RunContext) -> str:
        return self.algorithm_generator.format_report(context)


class PhotographCaptionGenerator(ImageCaptionGenerator):
    subtitle = mark_translatable("It can repaint a photograph with a few colours.")
    method_summary = mark_translatable(
        "A photograph's pixels take the colours of the centroids, which move, and this repeats."
    )
    measure_message = mark_translatable("Each pixel's colour is compared with the colour of every centroid.")
    assign_message = mark_translatable("The pixels take the colour of their nearest centroid.")
    update_message = mark_translatable("Each centroid moves to the mean colour of its pixels.")

    def generate_headline(self, step: Step) -> str:
        translator, trace = step.context.translator, step.context.trace
        if step.role is PhaseRole.DATA:
            return translator.format_plural("Repaint with {n} colour", "Repaint with {n} colours", trace.k)
        if step.role is PhaseRole.DONE and trace.stop_reason != "max_iter" and step.sizes.all():
            return translator.format_plural("Result: {n} colour", "Result: {n} colours", trace.k)
        return super().generate_headline(step)

    def generate_caption(self, step: Step) -> Caption:
        context, translator = step.context, step.context.translator
        match step.role:
            case PhaseRole.DATA:
                n = len(context.photograph.packed_colors)
                return Caption(
                    translator.format_plural("The photograph has {n} colour.", "The photograph has {n} colours.", n),
                    translator.format_message(
                        "Each pixel is a point whose coordinates are its red, green and blue values."
                    ),
                )
            case PhaseRole.INIT:
                outcome = translator.format_message("The centroids' colours are the palette.")
                return Caption(super().generate_caption(step).action, outcome)
            case PhaseRole.DONE:
                return Caption("", describe_compression(context))
        return super().generate_caption(step)

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        notes = super().generate_footnotes(context)
        if context.uses_batches and context.shows_images:
            return *notes, context.translator.format_message("Pixels outside the batch are repainted too.")
        return notes

    def build_image_ending(self, step: Step) -> tuple[Transition, ...]:
        stop_reason = self.algorithm_generator.generate_caption(step).action
        return Transition("stop", text=step.build_frame_text(stop_reason)), Transition()


class ImageStackCaptionGenerator(ImageCaptionGenerator):
    subtitle = mark_translatable("It can put similar pictures in the same cluster.")
    method_summary = mark_translatable("Each centroid is drawn as a picture, which changes when its cluster changes.")
    measure_message = mark_translatable("The pictures are compared with every centroid, pixel by pixel.")
    assign_message = mark_translatable("Each picture joins the cluster of the most similar centroid.")
    update_message = mark_translatable("Each centroid becomes the mean of its pictures, pixel by pixel.")

    def generate_caption(self, step: Step) -> Caption:
        if step.role is not PhaseRole.DATA:
            return super().generate_caption(step)
        translator, (n, d) = step.context.translator, step.context.dataset.points.shape
        pixel_count = translator.format_integer(d)
        return Caption(
            translator.format_plural(
                "There is {n} picture, and it has no cluster yet.",
                "There are {n} pictures, and they have no clusters yet.",
                n,
            ),
            translator.format_message(
                "Each picture is a point with {n} coordinates, one for each pixel.", n=pixel_count
            ),
        )


def build_image_transitions(step: Step) -> tuple[Transition, ...]:
    """Return the transitions of `step` in an image view, which skips more iterations than a scatter plot."""
    generator, round_number = step.context.caption_generator, step.round_number
    assert isinstance(generator, ImageCaptionGenerator)
    match step.role:
        case PhaseRole.DATA:
            return (Transition(),)
        case PhaseRole.DONE:
            return generator.build_image_ending(step)
        case PhaseRole.PREVIEW:
            return (Transition(is_redundant=round_number > 1, is_representative=False),)
    if round_number <= MAX_DETAILED_IMAGE_ROUNDS or not generator.is_routine(step):
        return build_transitions(step)[-1:]
    stride = 2 ** max(math.ceil(math.log2(round_number / MAX_UNSKIPPED_ROUNDS)), 0)
    is_shown = step.role is PhaseRole.ASSIGN and round_number % stride == 0
    return (Transition(is_routine=True, is_redundant=not is_shown, is_representative=is_shown),)


def compute_bits_per_pixel(color_count: int) -> int:
    return math.ceil(math.log2(color_count))


def describe_compression(context: RunContext) -> str:
    """Return sentences that compare the photograph's raw size with that of a palette and an index per pixel."""
    translator, photograph, k = context.translator, context.photograph, context.trace.k
    depth, pixel_count = 8 if photograph.is_gray else 24, int(np.count_nonzero(photograph.visible))
    bits = compute_bits_per_pixel(k)
    before, after = depth * pixel_count, bits * pixel_count + depth * k
    total = translator.format_message("With its palette, the photograph is no smaller than before.")
    if after < before:
        total = translator.format_message(
            "With its palette, the photograph shrinks by {share}, from {before} to {after} bits.",
            before=translator.format_integer(before),
            after=translator.format_integer(after),
            share=translator.format_percent(1 - after / before),
        )
    per_pixel = translator.format_plural(
        "A pixel needs {n} bit instead of {depth}.", "A pixel needs {n} bits instead of {depth}.", bits, depth=depth
    )
    return translator.join_sentences(per_pixel, total)
