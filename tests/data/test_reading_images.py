"""Photographs and stacks of pictures, from arrays, Pillow and files."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.data import load_dataset, load_matching_points

from kmeans_viz import InputError
from kmeans_viz.data.images import ImageStack, Photograph
from kmeans_viz.limits import MAX_CLUSTERED_PIXELS

COLORS = np.array([(200, 30, 40), (20, 160, 70), (10, 60, 220), (250, 240, 90), (0, 0, 0), (90, 90, 90)], np.uint8)
KEYS = np.arange(6).reshape(2, 3).repeat(16, axis=0).repeat(16, axis=1)
BLOCKS = COLORS[KEYS]
GRAYS = (40 * KEYS).astype(np.uint8)


def create_palette_image():
    image = Image.fromarray(KEYS.astype(np.uint8))
    image.putpalette(COLORS.tobytes())
    return image


@pytest.fixture
def write_image(tmp_path):
    def save(image, name, **options):
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "data",
    [
        BLOCKS,
        BLOCKS.tolist(),
        BLOCKS / 255,
        (BLOCKS / 255).astype(np.float32),
        BLOCKS.astype(float),
        BLOCKS.astype(np.uint16) * 257,
        np.dstack([BLOCKS / 255, np.ones(KEYS.shape)]),
        Image.fromarray(BLOCKS),
        create_palette_image(),
    ],
)
def test_every_form_of_photograph_gives_same_pixels(data):
    photograph = load_dataset(data)
    assert isinstance(photograph, Photograph) and not photograph.is_sampled
    assert len(photograph.notes) == (np.shape(data)[-1] == 4)
    assert np.array_equal(photograph.points, BLOCKS.reshape(-1, 3))
    assert photograph.packed_colors.tolist() == sorted(int.from_bytes(color) for color in COLORS)


def test_photograph_pixels_are_copied():
    data = BLOCKS.copy()
    photograph = load_dataset(data)
    data[:] = 0
    assert np.array_equal(photograph.pixels, BLOCKS)


@pytest.mark.parametrize(
    ("image", "name", "expected", "tolerance"),
    [
        *((BLOCKS, f"a.{suffix}", BLOCKS, 0) for suffix in ("png", "gif", "bmp", "tif")),
        (BLOCKS, "a.JPG", BLOCKS, 3),
        (BLOCKS, "a.webp", BLOCKS, 5),
        (Image.fromarray(BLOCKS).convert("CMYK"), "a.jpg", BLOCKS, 3),
        (create_palette_image(), "a.png", BLOCKS, 0),
        (GRAYS, "a.png", GRAYS[..., None], 0),
        (GRAYS.astype(np.uint16) * 257, "a.png", GRAYS[..., None], 0),
        (GRAYS.astype(np.uint16) * 257, "a.tif", GRAYS[..., None], 0),
        (KEYS > 2, "a.png", 255 * (KEYS > 2)[..., None], 0),
    ],
)
def test_files(write_image, image, name, expected, tolerance):
    path = write_image(image, name)
    photograph = load_dataset(path)
    assert photograph.source == path and photograph.is_gray == (expected.shape[2] == 1)
    assert np.abs(photograph.pixels.astype(int) - expected)[8::16, 8::16].max() <= tolerance


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize(("mode", "name"), [("RGB", "a.jpg"), ("L", "a.jpg"), ("P", "a.png"), ("RGB", "a.tif")])
def test_exif_orientation_is_applied(write_image, orientation, mode, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = write_image(create_palette_image().convert(mode), name, exif=exif)
    with Image.open(path) as image, Image.open(path) as reopened:
        upright = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        assert upright.shape[:2] == ((48, 32) if orientation > 4 else (32, 48))
        assert np.array_equal(load_dataset(path).pixels, upright) and np.array_equal(
            load_dataset(reopened).pixels, upright
        )


def test_transparent_pixels_are_dropped_and_translucent_ones_composited_on_white(write_image):
    alpha = np.array([0, 51, 255, 255, 255, 255], np.uint8)[KEYS]
    photograph = load_dataset(write_image(np.dstack([BLOCKS, alpha]), "a.png"))
    assert np.array_equal(photograph.rows, np.flatnonzero(KEYS))
    assert photograph.points[0].tolist() == [208, 236, 218]
    assert photograph.input_row_count == KEYS.size and len(photograph.packed_colors) == 5
    assert np.array_equal(
        load_dataset(write_image(create_palette_image(), "b.png", transparency=0)).rows, photograph.rows
    )
    assert np.array_equal(
        np.isnan(load_matching_points(photograph, np.dstack([BLOCKS, alpha]))[:, 0]), KEYS.ravel() == 0
    )


@pytest.mark.parametrize("shape", [(1200, 1200), (1, 700_000), (700_000, 1)])
def test_large_photograph_is_sampled_evenly_even_if_it_is_striped(shape):
    stripes = np.indices(shape)[np.argmax(shape)] % 2
    photograph = load_dataset(COLORS[stripes])
    assert photograph.is_sampled and 0.99 * MAX_CLUSTERED_PIXELS < len(photograph.points) <= MAX_CLUSTERED_PIXELS
    assert (np.diff(photograph.pixel_indices.ravel()) > 0).all()
    assert np.array_equal(photograph.points, COLORS[stripes.ravel()[photograph.pixel_indices.ravel()]])
    assert stripes.ravel()[photograph.pixel_indices].mean() == pytest.approx(0.5, abs=0.06)
    assert f"of the {stripes.size:,} pixels" in str(photograph.notes[0])


def test_image_format_is_detected_from_content(write_image):
    assert np.array_equal(load_dataset(write_image(BLOCKS, "a.jpg", format="png")).pixels, BLOCKS)
    assert np.array_equal(load_dataset(write_image(BLOCKS, "a.csv", format="png")).pixels, BLOCKS)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.gif", "a.webp", "a.bmp"])
@pytest.mark.parametrize("byte_count", [20, 2000])
def test_truncated_file_is_rejected(write_image, name, byte_count):
    path = write_image(np.random.RandomState(0).randint(0, 256, (80, 80, 3), np.uint8), name)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=f"{name} is corrupt, truncated"):
        load_dataset(path)


def test_avif_is_read_and_heic_is_rejected_by_name(write_image):
    path = write_image(BLOCKS, "a.avif")
    assert np.abs(load_dataset(path).pixels.astype(int) - BLOCKS)[8::16, 8::16].max() <= 8
    path.write_bytes(path.read_bytes().replace(b"ftypavif", b"ftypheic"))
    with pytest.raises(InputError, match="in HEIC format"):
        load_dataset(path)


def test_table_with_image_suffix_is_rejected(tmp_path):
    (tmp_path / "a.jpg").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(InputError, match="has an image suffix, but is not a JPEG"):
        load_dataset(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [8000, 10_000, 60_000])
def test_too_many_pixels_are_rejected_from_header_alone(write_image, side, recwarn):
    path = write_image(BLOCKS, "a.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="more than 60,000,000 pixels"):
        load_dataset(path)
    assert not recwarn


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (BLOCKS / 200, {}, "range from 0 to 1.25"),
        (BLOCKS - 1.0, {}, "range from -1 to"),
        (BLOCKS * 2.0, {}, "to 500"),
        (BLOCKS * np.nan, {}, "nan"),
        (BLOCKS.astype(str), {}, "real numbers"),
        (BLOCKS[:0], {}, "empty"),
        (np.zeros((4, 4, 4)), {}, "transparent"),
        (np.zeros((9, 9, 1)), {}, r"\(h, w, 3\)"),
        (np.zeros((5, 9, 9, 3)), {}, r"\(n, h, w\)"),
        (np.zeros((5, 65, 64)), {}, "limit is 4,096"),
        (np.broadcast_to(np.uint8(0), (8000, 8000, 3)), {}, "more than 60,000,000"),
        (BLOCKS, {"columns": "red"}, "columns is for tables"),
    ],
)
def test_invalid_images_are_rejected(data, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(data, **options)


def test_stack_has_one_point_per_image(tmp_path):
    images = np.arange(3 * 4 * 5).reshape(3, 4, 5)
    np.save(tmp_path / "a.npy", images)
    for stack in map(load_dataset, (images, list(images), tmp_path / "a.npy")):
        assert isinstance(stack, ImageStack) and stack.shape == (4, 5) and stack.value_range == (0, 59)
        assert np.array_equal(stack.points, images.reshape(3, 20))
    for new in (images[1:2], images[1], images[1].ravel()):
        assert np.array_equal(load_matching_points(stack, new), stack.points[1:2])
