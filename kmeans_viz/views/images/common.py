"""What the photograph view and the image stack view share: resampling, motion and the notice."""

import math
from collections.abc import Callable

import numpy as np

from kmeans_viz.data.images import Pixels
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import FrameKey, FunctionLayer
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.views.grid import DataView

MAX_OVERSAMPLING = 1.25  # image pixels per output pixel


class ImageView(DataView):
    """The base of the views of images. A `compact` one omits all but the clustering's result."""

    def __init__(self, context: RunContext, compact: bool) -> None:
        self.context, self.compact = context, compact


def compute_max_shape(box: Box, zoom: float) -> tuple[int, int]:
    """Return the (height, width) in pixels above which an image in `box` gains no visible detail."""
    return math.ceil(MAX_OVERSAMPLING * zoom * box.height), math.ceil(MAX_OVERSAMPLING * zoom * box.width)


def shrink_image(image: Pixels, max_shape: tuple[int, int]) -> Pixels:
    """Return `image` with at most `max_shape` rows and columns, each pixel the mean of those that it replaces."""
    for axis, max_length in enumerate(max_shape):
        if (length := image.shape[axis]) > max_length:
            edges = np.arange(max_length + 1) * length // max_length
            sums = np.add.reduceat(image, edges[:-1], axis, np.uint32).swapaxes(axis, -1)
            image = np.rint(sums / np.diff(edges)).astype(np.uint8).swapaxes(axis, -1)
    return image


def count_visible_centroids(step: Step, progress: float) -> int:
    """Return the number of centroids at `progress` through an initialization step, which adds them in order."""
    previous_count = step.previous.centroid_count
    return previous_count + math.ceil(progress * (step.centroid_count - previous_count))


def create_notice_layer(box: Box, get_notice: Callable[[FrameKey], str]) -> FunctionLayer[str]:
    """Return a layer that draws a frame's notice in the bottom right corner of `box`."""

    def draw_notice(builder: MarkBuilder, notice: str) -> None:
        if notice:
            text, size = builder.typesetter.fit_text(notice, 16, box.width - 12)
            width, height = builder.typesetter.measure_width(text, size) + 12, 1.6 * size
            builder.add_box(Box(box.right - width, box.bottom - height, width, height), builder.theme.foreground)
            xy = box.right - 6, box.bottom - height / 2
            builder.add_text(xy, text, size, builder.theme.background, "right", center_vertically=True)

    return FunctionLayer("notice", get_notice, draw_notice)
