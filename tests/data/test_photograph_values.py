"""Bit depths, color profiles, sample sizes and the report on an array's layout."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.data import load_dataset, load_matching_points

import kmeans_viz as kv
from kmeans_viz.data.images import limit_pixel_count

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


def scale_to_depth(bit_depth):
    return np.rint(PIXELS / 255 * (2**bit_depth - 1)).astype(np.uint16)


def encode_16_bit_png(samples):
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
def test_uint16_is_scaled_by_its_bit_depth(tmp_path, bit_depth):
    samples = scale_to_depth(bit_depth)
    (tmp_path / "rgb.png").write_bytes(encode_16_bit_png(samples))
    Image.fromarray(samples[..., 0]).save(tmp_path / "grey.tif")
    opaque = np.dstack([samples, np.full(samples.shape[:2], 65_535, np.uint16)])
    for data in (samples, samples.astype(">u2"), opaque, tmp_path / "rgb.png"):
        assert np.array_equal(load_dataset(data).pixels, PIXELS)
    assert np.array_equal(load_dataset(tmp_path / "grey.tif").pixels[..., 1], PIXELS[..., 0])
    assert str(kv.kmeans(samples, 2)).count(f"{bit_depth}-bit: {2**bit_depth - 1:,} is full") == 1


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif", "bmp", "avif"])
def test_dark_8_bit_file_is_not_rescaled(tmp_path, suffix):
    Image.new("RGB", (8, 8), (20, 20, 20)).save(path := tmp_path / f"dark.{suffix}")
    assert np.abs(load_dataset(path).points - 20).max() <= 2


def test_new_pixels_use_fitted_bit_depth():
    dark_pixel = np.full((1, 1, 3), 241, np.uint16)
    assert load_matching_points(load_dataset(scale_to_depth(12)), dark_pixel).tolist() == [[15, 15, 15]]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_embedded_profile_is_converted_to_srgb(tmp_path, mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    image = Image.new("RGB", (4, 4), (204, 102, 51)).convert(mode)
    for profile, expected in [(swapped, [51, 102, 204]), (srgb, [204, 102, 51]), (b"invalid", [204, 102, 51])]:
        image.save(path := tmp_path / "a.png", icc_profile=profile)
        with Image.open(path) as opened:
            assert np.abs(load_dataset(path).points - expected).max() <= 1
            assert np.array_equal(load_dataset(opened).points, load_dataset(path).points)


def test_resampling_keeps_scale_and_reports_sample():
    photograph = limit_pixel_count(load_dataset(scale_to_depth(12)), 48)
    assert np.array_equal(photograph.points, PIXELS.reshape(-1, 3)[photograph.pixel_indices.ravel()])
    assert list(map(str, photograph.notes)) == [
        "Values are read as 12-bit: 4,095 is full brightness.",
        "Fitted on a sample of 48 of the 192 pixels.",
    ]


def test_kmedoids_samples_photograph_above_its_limit():
    pixels = PIXELS[0, :2][np.indices((500, 600))[1] // 300]
    run = kv.kmedoids(pixels, 2)
    assert "of the 300,000 pixels" in str(run)
    assert len(run.labels) == 300_000 and np.array_equal(run.image(), pixels)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PIXELS[..., 0], "Each row of the array is read as one point"),
        (np.dstack([PIXELS, PIXELS[..., 0]]), "blue and opacity. If it is one image with 4 bands"),
        (np.dstack([PIXELS, PIXELS]), "grey pictures of 16 × 6 pixels. If it is one image with 6 bands"),
    ],
)
def test_only_report_states_ambiguous_layout(array, expected):
    run = kv.kmeans(array, 2)
    assert str(run).count(expected) == 1
    assert "array" not in " ".join(run.context.caption_generator.generate_footnotes(run.context))


def test_unambiguous_layout_has_no_note(tmp_path):
    (image := Image.fromarray(PIXELS).convert("RGBA")).save(tmp_path / "a.png")
    for data in (image, tmp_path / "a.png", PIXELS, PIXELS.reshape(-1, 3), PIXELS[..., 0] / 2):
        assert not load_dataset(data).notes


def test_rejected_stack_states_its_layout():
    with pytest.raises(kv.InputError, match=r"limit is 4,096.*reshape\(-1, 6\)"):
        load_dataset(np.zeros((4, 1000, 6)))
