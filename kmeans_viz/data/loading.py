"""The entry point for input data: dispatch on its type, read files, and decode images.

The modules for tables import pandas, so they are imported lazily.
"""

import importlib
import io
import os
import re
import stat
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import imageio.v3 as iio
lazy import pandas as pd
lazy from PIL import Image, ImageCms

from kmeans_viz.arrays import Floats
from kmeans_viz.data.columns import ColumnSelector, normalize_name
from kmeans_viz.data.dataset import (
    Dataset,
    create_array_dataset,
    create_pixel_limit_error,
    to_array,
    to_validated_matrix,
    validate_byte_count,
    validate_pixel_count,
)
from kmeans_viz.data.images import add_layout_note, create_image_dataset
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import create_list_note
from kmeans_viz.limits import MAX_FILE_BYTES
lazy from kmeans_viz.data.file_formats import read_table
lazy from kmeans_viz.data.table import Table, create_frame_table

_COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "lzma": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".tif", ".tiff", ".bmp", ".avif", ".heic")
_IMAGE_FORMATS = "a JPEG, PNG, GIF, WebP, TIFF, BMP or AVIF file"
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|\0...ftyp", re.DOTALL
)
# For each EXIF orientation: the number of counterclockwise quarter turns, and whether to mirror afterwards.
_ORIENTATION_TRANSFORMS = {
    2: (0, True),
    3: (2, False),
    4: (2, True),
    5: (3, True),
    6: (3, False),
    7: (1, True),
    8: (1, False),
}
_ORIENTATION_TAG = 0x0112
_MIN_16_BIT_HIGH_BYTE = 64  # below it, the values fit in 14 bits


def load_dataset(
    data: object, columns: ColumnSelector = None, encoding: str | None = None, exclude_columns: ColumnSelector = None
) -> Dataset:
    """Convert any supported input to a dataset. Rows with a missing value in a selected column are dropped.

    Parameters
    ----------
    data : array-like, dict, DataFrame, PIL image, path or Dataset
        The input. A dict maps names to points. A `Dataset` is returned unchanged.
    columns : str, int or iterable of them, optional
        The names or indices of the columns to use. The default is every numeric column that is not an ID, a date or
        a class label.
    encoding : str, optional
        The encoding of a text file. It is detected by default.
    exclude_columns : str, int or iterable of them, optional
        Columns to remove from the default selection.

    Returns
    -------
    Dataset
    """
    if isinstance(data, Dataset):
        return data
    if columns is not None and exclude_columns is not None:
        raise InputError("Pass columns or exclude_columns, not both: exclude_columns applies to the default columns.")
    if encoding is not None and not isinstance(data, str | os.PathLike):
        raise InputError(f"encoding is for reading a file, but data has type {type(data).__name__}. Omit encoding.")
    content, source = read_input(data, encoding)
    if isinstance(content, np.ndarray) and content.ndim > 2:
        if parameter := find_table_parameter(columns, exclude_columns, encoding):
            raise InputError(f"{parameter} is for tables, not for pictures.")
        images = create_image_dataset(content, source)
        # An image file or a Pillow image declares its channels; an array does not.
        is_image = hasattr(data, "getbands") or (source is not None and source.suffix.lower() not in (".npy", ".mat"))
        return images if is_image else add_layout_note(images, content)
    if isinstance(content, np.ndarray | Mapping):
        dataset = create_array_dataset(content, columns, exclude_columns=exclude_columns)
        return add_layout_note(dataset, content) if isinstance(content, np.ndarray) and columns is None else dataset
    return content.to_dataset(columns, exclude_columns)


def find_table_parameter(columns: ColumnSelector, exclude_columns: ColumnSelector, encoding: str | None) -> str | None:
    """Return the name of the first of these parameters that is not None."""
    arguments = {"columns": columns, "exclude_columns": exclude_columns, "encoding": encoding}
    return next((name for name, value in arguments.items() if value is not None), None)


def load_matching_points(dataset: Dataset, data: object) -> Floats:
    """Load new `data` as an array with the columns of `dataset`, one row per input row, and NaN for missing values."""
    width = len(dataset.columns)
    content, _ = read_input(_convert_keyed_points(data, dataset), dataset.encoding)
    if isinstance(content, Mapping):
        values = to_validated_matrix(list(content.values()), flat_width=width)
    elif isinstance(content, np.ndarray):
        values = to_validated_matrix(dataset.flatten_array(content), flat_width=width)
    else:
        values = content.extract_matching_points(dataset)
    if values.shape[1] != width:
        raise InputError(
            f"Each point needs {width} {'value' if width == 1 else 'values'} ({create_list_note(dataset.columns)}), "
            f"but these have {values.shape[1]}."
        )
    return values


def _convert_keyed_points(data: Any, dataset: Dataset) -> object:
    """Convert a dict or Series that is keyed by the column names of `dataset` to a frame. Return other `data` as is."""
    if not (dataset.has_column_names and hasattr(data, "keys")) or hasattr(data, "columns"):
        return data
    record = dict(data.items())
    if not set(map(normalize_name, dataset.columns)) <= {normalize_name(str(key)) for key in record}:
        return data
    try:
        return pd.DataFrame(record if any(map(np.ndim, record.values())) else [record])
    except ValueError as error:
        raise InputError(f"The new points do not form a table: {error}.") from None


def read_input(data: Any, encoding: str | None) -> tuple[Table | NDArray[Any] | Mapping[Any, Any], Path | None]:
    """Return the content of `data` and the path of its file, if it has one."""
    if isinstance(data, str | os.PathLike):
        path, content = read_file(os.fsdecode(data))
        if _IMAGE_SIGNATURE.match(content) or path.suffix.lower() in _IMAGE_SUFFIXES:
            return _decode_image(content, path.name), path.resolve()
        return read_table(path, content, encoding), path.resolve()
    # If a library has not been imported, `data` cannot be one of its objects.
    if (
        (sys.modules.get("pandas") and isinstance(data, pd.DataFrame | pd.Series))
        or (isinstance(data, np.ndarray) and data.dtype.names is not None)
        or type(data).__module__.partition(".")[0] in ("polars", "pyarrow", "narwhals")
    ):
        return create_frame_table(data), None
    if sys.modules.get("PIL.Image") and isinstance(data, Image.Image):
        filename = getattr(data, "filename", None)  # only set on the direct result of `Image.open`
        return _convert_pillow_image(data), Path(os.fsdecode(filename)).resolve() if filename else None
    return data if isinstance(data, Mapping) else to_array(data), None


def read_file(name: str) -> tuple[Path, bytes]:
    """Return the expanded path and the decompressed content of the regular file `name`."""
    if re.match(r"[A-Za-z][\w+.-]+://", name):
        raise InputError(f"{name} is a URL, and nothing is downloaded. Save the file and pass its path.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        status = path.stat()  # unlike is_file(), this reports why it fails
        if stat.S_ISREG(status.st_mode):
            validate_byte_count(status.st_size, path.name)
            return path, _decompress_content(path.read_bytes(), path.name)
    except FileNotFoundError:
        raise InputError(f"There is no file {name!r}.") from None
    except OSError as error:
        raise InputError(f"{name[:200]!r} cannot be read: {error.strerror}.") from None
    raise InputError(f"{name!r} is not a file.")


def _decompress_content(content: bytes, name: str) -> bytes:
    """Return `content`, decompressed if it starts with a compression signature. Reading stops at MAX_FILE_BYTES."""
    codec = next((codec for codec, signature in _COMPRESSION_SIGNATURES.items() if re.match(signature, content)), None)
    if codec is None:
        return content
    try:
        with importlib.import_module(f"compression.{codec}").open(io.BytesIO(content)) as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except Exception as error:  # each codec has its own exception types
        raise InputError(f"{name} cannot be read as {codec} data: {error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name} decompresses to more than {MAX_FILE_BYTES / 1e6:,.0f} MB, which is the limit.")
    validate_byte_count(len(content), name)
    return content


# Image decoding. The results are upright arrays of shape (h, w, 3) or (h, w, 4).


def _decode_image(content: bytes, name: str) -> NDArray[Any]:
    """Decode the first image in `content`, after validating its size from the header."""
    # Pillow supports many more formats, and passes some of them to external programs.
    if not _IMAGE_SIGNATURE.match(content):
        raise InputError(f"{name} has an image suffix, but is not {_IMAGE_FORMATS}.")
    if content[4:11] == b"ftyphei":
        raise InputError(f"{name} is in HEIC format, which is not supported. Export it as a JPEG first.")
    with _translate_decoder_errors(name), iio.imopen(content, "r", plugin="pillow") as file:
        height, width = file.properties(index=0).shape[:2]
        validate_pixel_count(height, width, name)
        metadata = file.metadata(index=0)
        keywords: dict[str, Any] = {"mode": _choose_pillow_mode(metadata["mode"], metadata), "writeable_output": False}
        array = file.read(index=0, **keywords)
        if metadata["mode"] in ("RGB", "RGBA") and array[..., :3].max() < _MIN_16_BIT_HIGH_BYTE:
            array = _restore_low_bytes(array, content)
        array = _convert_to_srgb(array, keywords["mode"], metadata.get("icc_profile"))
        # Queried after reading, as Pillow rotates some formats itself. imageio's `rotate` mirrors palettes wrongly.
        return _apply_orientation(array, file.metadata(index=0, exclude_applied=False).get("Orientation"))


def _convert_pillow_image(image: Any) -> NDArray[Any]:
    validate_pixel_count(image.height, image.width, "The image")
    with _translate_decoder_errors("The image"):
        mode = _choose_pillow_mode(image.mode, image.info)
        array = _convert_to_srgb(np.asarray(image.convert(mode or image.mode)), mode, image.info.get("icc_profile"))
        return _apply_orientation(array, image.getexif().get(_ORIENTATION_TAG))


def _choose_pillow_mode(mode: str, metadata: dict[str, Any]) -> str | None:
    """Return the mode to convert to, or None for grayscale above 8 bits, which Pillow would clip rather than scale."""
    if mode[0] in "IF":
        return None
    if mode == "CMYK":  # its color profile applies to the CMYK values
        return mode
    return "RGBA" if mode in ("RGBA", "LA", "PA") or "transparency" in metadata else "RGB"


def _convert_to_srgb(array: NDArray[Any], mode: str | None, icc_profile: bytes | None) -> NDArray[Any]:
    """Convert an 8-bit `array` in Pillow's `mode` to sRGB, leaving any alpha channel unchanged."""
    if array.dtype != np.uint8 or mode is None or not (icc_profile or mode == "CMYK"):
        return array
    image = Image.frombytes(mode, (array.shape[1], array.shape[0]), array.tobytes())
    colors = image if mode == "CMYK" else image.convert("RGB")
    with suppress(OSError, ImageCms.PyCMSError):  # like browsers, ignore an invalid or mismatched profile
        if icc_profile:
            profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
            is_gray = profile.profile.xcolor_space == "GRAY"
            if not is_gray or image.getchannel(0) == image.getchannel(1) == image.getchannel(2):
                source = image.getchannel(0) if is_gray else colors
                transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), source.mode, "RGB")
                colors = transform.apply(source)
    rgb = np.asarray(colors.convert("RGB"))
    return np.dstack([rgb, array[..., 3]]) if mode == "RGBA" else rgb


def _restore_low_bytes(high_bytes: NDArray[Any], content: bytes) -> NDArray[Any]:
    """Return the uint16 samples of a 16-bit color file, or `high_bytes` unchanged for any other file.

    Pillow keeps only the high byte of each sample. Decoding with the opposite byte order yields the low byte.
    """
    opposite_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    with Image.open(io.BytesIO(content)) as image:
        tiles = []
        for tile in image.tile:
            raw_mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            if not (match := re.fullmatch(r"(RGB[AX]?;16)([BLN])", str(raw_mode))):
                return high_bytes
            tiles.append(tile._replace(args=(match[1] + opposite_order[match[2]], *rest)))
        if not tiles:
            return high_bytes
        image.tile = tiles
        samples = high_bytes.astype(np.uint16) * 257  # the scale for an alpha channel added from a transparent color
        low_bytes = np.asarray(image)
        channel_count = low_bytes.shape[2]
        samples[..., :channel_count] = samples[..., :channel_count] & 0xFF00 | low_bytes
        return samples


def _apply_orientation(array: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """Apply the EXIF `orientation` to `array`, and broadcast a grayscale image to three channels."""
    quarter_turns, is_mirrored = _ORIENTATION_TRANSFORMS.get(orientation, (0, False))
    array = np.rot90(array, quarter_turns)[:, :: -1 if is_mirrored else 1]
    return array if array.ndim == 3 else np.broadcast_to(array[..., None], (*array.shape, 3))


@contextmanager
def _translate_decoder_errors(name: str) -> Iterator[None]:
    """Convert any exception from a decoder to an InputError about the file `name`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # MAX_PIXELS is lower
            yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error.__cause__, Image.DecompressionBombError):
            raise create_pixel_limit_error(name) from None
        raise InputError(f"{name} is corrupt, truncated, or not {_IMAGE_FORMATS}.") from None
