"""Image datasets: a photograph, whose points are its pixels, and a stack, whose points are grayscale images.

A 3-D array is a photograph if its last axis has length 3 or 4 (RGB or RGBA), and a stack if that axis is longer.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, override

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from kmeans_viz.arrays import Floats, Ints, make_read_only, split_rows
from kmeans_viz.data.dataset import Dataset, create_array_dataset, validate_pixel_count
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Note, mark_translatable
from kmeans_viz.limits import MAX_CLUSTERED_PIXELS

type Pixels = NDArray[np.uint8]

CHANNEL_NAMES = (mark_translatable("red"), mark_translatable("green"), mark_translatable("blue"))
WHITE = 255

_SAMPLED = mark_translatable("Fitted on a sample of {count} of the {total} pixels.")
_TRANSPARENT = mark_translatable("Transparent pixels are left out.")
_BIT_DEPTH = mark_translatable("Values are read as {bits}-bit: {maximum} is full brightness.")
_READ_AS_ROWS = mark_translatable(
    "Each row of the array is read as one point. If the array is a grey photograph, pass PIL.Image.fromarray(array)."
)
_READ_AS_RGBA = mark_translatable("The array is read as a photograph with red, green, blue and opacity.")
_READ_AS_STACK = mark_translatable("The array is read as grey pictures of {height} × {width} pixels.")
_BANDS_ADVICE = mark_translatable("{layout} If it is one image with {count} bands, pass array.reshape(-1, {count}).")
_BIT_DEPTHS = (8, 10, 12, 14, 16)  # that cameras and scanners store in uint16
_MIN_PHOTOGRAPH_SIDE = 8  # a 2-D array with a shorter side is read as a table without a note


class LayoutNote(Note):
    """How an array's axes were interpreted. It appears in the report, but is not drawn as a footnote."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageDataset(Dataset):
    """A dataset that is displayed as images whose `shape` is (height, width) pixels."""

    is_image_data: ClassVar[bool] = True

    shape: tuple[int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageStack(ImageDataset):
    """A dataset in which each point is a grayscale image, flattened in row-major order."""

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The values that are drawn as black and as white."""
        return float(self.points.min()), float(self.points.max())

    @override
    def flatten_array(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.ndim > 2 and array.shape[-2:] != self.shape:
            raise InputError(f"Each picture must have shape {self.shape}, but these have {array.shape[-2:]}.")
        return array.reshape(-1, math.prod(self.shape)) if array.shape[-2:] == self.shape else array


@dataclass(frozen=True, eq=False, kw_only=True)
class Photograph(ImageDataset):
    """A dataset in which each point is a pixel's red, green and blue, from 0 to 255.

    The input rows are the pixels in row-major order, or a grid sampled from them if there are too many.

    Attributes
    ----------
    pixels : ndarray of shape (height, width, 3)
        Every pixel, composited on white.
    visible : ndarray of shape (height, width)
        True where a pixel is not fully transparent.
    pixel_indices : ndarray of shape (grid_height, grid_width)
        The flat index in `pixels` of each input row.
    bit_depth : int or None
        The inferred bit depth of a uint16 input.
    """

    is_photograph: ClassVar[bool] = True

    pixels: Pixels
    visible: NDArray[np.bool_]
    pixel_indices: Ints
    bit_depth: int | None = None

    @property
    def is_sampled(self) -> bool:
        """Whether the input rows are a subset of the pixels."""
        return self.pixel_indices.shape != self.shape

    @cached_property
    def is_gray(self) -> bool:
        """Whether the three channels are equal."""
        return all(np.array_equal(self.pixels[..., 0], self.pixels[..., channel]) for channel in (1, 2))

    @cached_property
    def packed_colors(self) -> Ints:
        """The distinct colors of the visible pixels, as sorted 0xRRGGBB integers."""
        is_present = np.zeros(1 << 24, bool)
        for rows in split_rows(*self.shape):
            is_present[pack_colors(self.pixels[rows])[self.visible[rows]]] = True
        return np.flatnonzero(is_present).astype(np.int32)

    @override
    def flatten_array(self, array: NDArray[Any]) -> NDArray[Any]:
        """Convert an RGB or RGBA `array` to one row per pixel, in which transparent pixels are masked."""
        if array.ndim != 3 or array.shape[2] not in (3, 4):
            return array
        pixels, visible, _ = _blend_with_white(array, self.bit_depth)  # a dark crop must not get a lower bit depth
        return np.ma.masked_array(pixels.reshape(-1, 3), np.repeat(~visible.ravel(), 3))


def pack_colors(pixels: Pixels) -> Ints:
    """Convert (..., 3) `pixels` to 0xRRGGBB integers."""
    return pixels[..., 0].astype(np.int32) << 16 | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2]


def unpack_colors(colors: Ints) -> Floats:
    """Convert (n,) 0xRRGGBB `colors` to (n, 3) floats from 0 to 255."""
    return (np.array([colors >> 16, colors >> 8, colors]) & 255).astype(float).T


def create_image_dataset(array: NDArray[Any], source: Path | None = None) -> ImageDataset:
    """Create a photograph or a stack from an `array` with more than two axes."""
    if array.ndim > 3 or array.shape[2] < 3:
        raise InputError(
            f"The data has shape {array.shape}. It must be (n,) or (n, d) for points, (h, w, 3) or (h, w, 4) "
            "for a photograph, or (n, h, w) for pictures at least 5 pixels wide."
        )
    if array.shape[2] <= 4:
        return _create_photograph(*_blend_with_white(array), source, MAX_CLUSTERED_PIXELS)
    image_count, height, width = array.shape
    note = LayoutNote(_BANDS_ADVICE, layout=Note(_READ_AS_STACK, height=height, width=width), count=str(width))
    try:
        flat = create_array_dataset(array.reshape(image_count, height * width), None)
    except InputError as error:
        raise InputError(f"{error} {note}") from None
    return ImageStack(**vars(replace(flat, source=source, notes=(*flat.notes, note))), shape=(height, width))


def add_layout_note(dataset: Dataset, array: NDArray[Any]) -> Dataset:
    """Add a note to `dataset` if its `array` could also be a grayscale photograph or an image with 4 bands."""
    if array.ndim == 2 and array.dtype.str[1:] in ("u1", "u2") and min(array.shape) >= _MIN_PHOTOGRAPH_SIDE:
        note = LayoutNote(_READ_AS_ROWS)
    elif array.ndim == 3 and array.shape[2] == 4:
        note = LayoutNote(_BANDS_ADVICE, layout=Note(_READ_AS_RGBA), count="4")
    else:
        return dataset
    return replace(dataset, notes=(*dataset.notes, note))


def limit_pixel_count(dataset: Dataset, max_pixels: int) -> Dataset:
    """Resample a photograph to at most `max_pixels` points. Any other `dataset` is returned unchanged."""
    if not isinstance(dataset, Photograph) or len(dataset.points) <= max_pixels:
        return dataset
    notes = tuple(note for note in dataset.notes if isinstance(note, LayoutNote))
    return _create_photograph(dataset.pixels, dataset.visible, dataset.bit_depth, dataset.source, max_pixels, notes)


def _create_photograph(
    pixels: Pixels,
    visible: NDArray[np.bool_],
    bit_depth: int | None,
    source: Path | None,
    max_pixels: int,
    layout_notes: tuple[Note, ...] = (),
) -> Photograph:
    height, width = visible.shape
    grid_rows, grid_columns = _sample_grid(height, width, max_pixels)
    pixel_indices, grid_visible = grid_rows[:, None] * width + grid_columns, visible[np.ix_(grid_rows, grid_columns)]
    if not grid_visible.any():
        raise InputError("The photograph is fully transparent, so it has no colors to cluster.")
    rows = make_read_only(np.flatnonzero(grid_visible))
    notes = [] if visible.all() else [Note(_TRANSPARENT)]
    if bit_depth and bit_depth < 16:
        notes.append(Note(_BIT_DEPTH, bits=bit_depth, maximum=2**bit_depth - 1))
    notes += layout_notes
    if grid_visible.shape != visible.shape:
        notes.append(Note(_SAMPLED, count=len(rows), total=int(np.count_nonzero(visible))))
    return Photograph(
        points=make_read_only(pixels.reshape(-1, 3)[pixel_indices[grid_visible]].astype(float)),
        columns=CHANNEL_NAMES,
        has_column_names=True,
        names=None,
        rows=rows,
        input_row_count=grid_visible.size,
        notes=tuple(notes),
        source=source,
        create_frame=partial(_create_pixel_frame, pixels, pixel_indices),
        shape=(height, width),
        pixels=make_read_only(pixels),
        visible=visible,
        pixel_indices=pixel_indices,
        bit_depth=bit_depth,
    )


def _blend_with_white(
    array: NDArray[Any], min_bit_depth: int | None = None
) -> tuple[Pixels, NDArray[np.bool_], int | None]:
    """Return an 8-bit copy composited on white, the mask of visible pixels, and the bit depth of a uint16 `array`."""
    height, width, channel_count = array.shape
    validate_pixel_count(height, width, "The photograph")
    bit_depth = None
    if array.dtype.str[1:] == "u2":
        bit_depth = _infer_bit_depth(array[..., :3], min_bit_depth or 8)
        # The alpha channel may use all 16 bits where the colors do not.
        depths = [bit_depth] * 3 + ([_infer_bit_depth(array[..., 3], bit_depth)] if channel_count == 4 else [])
        scale = WHITE / (2.0 ** np.array(depths) - 1)
    else:
        scale = np.full(channel_count, WHITE / _infer_full_scale(array))
    is_8_bit = (scale == 1).all() and array.dtype.kind != "f"
    pixels, visible = np.empty((height, width, 3), np.uint8), np.ones((height, width), bool)
    for rows in split_rows(height, width):
        chunk = array[rows] if is_8_bit else np.rint(scale * array[rows].astype(float))
        if channel_count == 4:
            visible[rows] = chunk[..., 3] > 0
            chunk = np.rint(WHITE - (WHITE - chunk[..., :3].astype(np.float32)) * chunk[..., 3:] / WHITE)
        pixels[rows] = chunk
    return pixels, visible, bit_depth


def _infer_bit_depth(values: NDArray[Any], min_bit_depth: int) -> int:
    """Return the smallest of `_BIT_DEPTHS`, at least `min_bit_depth`, that can represent `values`."""
    required = max(int(values.max()).bit_length(), min_bit_depth)
    return next(depth for depth in _BIT_DEPTHS if depth >= required)


def _infer_full_scale(array: NDArray[Any]) -> int:
    """Return the value that represents full brightness in `array`, 1 or 255, and reject values out of range."""
    if array.dtype.kind not in "buif":
        raise InputError(f"A photograph must be real numbers, not {array.dtype}.")
    low, high = float(array.min()), float(array.max())
    # Floats slightly above 1 are an error to report, rather than a nearly black image.
    full_scale = 1 if array.dtype.kind in "bf" and high < 2 else WHITE
    if not (low * WHITE / full_scale > -0.5 and high * WHITE / full_scale < WHITE + 0.5):
        raise InputError(
            f"An array of shape {array.shape} is a photograph, whose values must range from 0 to 255 (or to 1 as "
            f"floats, or to 65,535 as uint16), but these range from {low:g} to {high:g}."
        )
    return full_scale


def _sample_grid(height: int, width: int, max_pixels: int) -> tuple[Ints, Ints]:
    """Return the row and column indices of a grid of at most `max_pixels` pixels.

    Each index is drawn at random from its own band, so that regular stripes cannot cause aliasing.
    """
    stride, rng = max(math.sqrt(height * width / max_pixels), 1), np.random.RandomState(0)
    row_count = min(max(int(height / stride), 1), max_pixels)

    def sample_bands(length: int, band_count: int) -> Ints:
        edges = np.arange(band_count + 1, dtype=np.int64) * length // band_count
        return rng.randint(edges[:-1], edges[1:])

    return sample_bands(height, row_count), sample_bands(width, min(width, max_pixels // row_count))


def _create_pixel_frame(pixels: Pixels, pixel_indices: Ints) -> pd.DataFrame:
    rows, columns = np.divmod(pixel_indices.ravel(), pixels.shape[1])
    index = pd.MultiIndex.from_arrays([rows, columns], names=["row", "column"])
    return pd.DataFrame(pixels[rows, columns].astype(int), index, list(CHANNEL_NAMES))
