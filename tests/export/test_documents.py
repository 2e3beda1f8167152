"""PDF, SVG and PowerPoint: each page matches the rasterized step, and its text is real text."""

import base64
import io
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
import zlib

import numpy as np
import pptx
import pypdfium2
import pytest
from fontTools.ttLib import TTFont
from PIL import Image
from support.decoding import compute_block_error, rasterize_to_rgb, read_pdf_pages, render_svg, to_rgb_array
from support.display_lists import render_step

import kmeans_viz as kv
from kmeans_viz.backends.fonts import find_font_file, get_typeface

SPECIAL_CHARACTERS = '$5 to $6 </script> "x" & \\alpha (a'
SVG = "{http://www.w3.org/2000/svg}"
CHINESE = {"title": "聚类中心", "captions": {2: "每个点归入最近的中心"}}


@pytest.fixture
def chinese_family():
    _, *fallbacks = get_typeface("DejaVu Sans").find_families("聚")
    if not fallbacks or find_font_file(fallbacks[0], True) == find_font_file(fallbacks[0], False):
        pytest.skip("no installed font has Chinese characters, regular and bold")
    return fallbacks[0]


def read_svg_fonts(path):
    faces = re.findall(r"font-weight:(\d+);src:url\(data:font/woff;base64,([^)]+)", path.read_text("utf-8"))
    return [(int(weight), TTFont(io.BytesIO(base64.b64decode(data)))) for weight, data in faces]


def read_pdf_fonts(path):
    streams = re.findall(rb"/Length1 \d+[^>]*>>\s*stream\n(.*?)\nendstream", path.read_bytes(), re.DOTALL)
    return [TTFont(io.BytesIO(zlib.decompress(stream))) for stream in streams]


def test_pdf_has_vector_page_with_real_text_for_each_step(eight_points, tmp_path):
    path = eight_points.save(tmp_path / "a.pdf", steps=slice(2, 5), title=SPECIAL_CHARACTERS)
    for (pixels, text), step in zip(read_pdf_pages(path), eight_points.steps[2:5], strict=True):
        assert SPECIAL_CHARACTERS in text and " ".join(step.caption.split()) in text
        assert pixels.shape == (540, 960, 3)
        assert (
            compute_block_error(
                pixels, rasterize_to_rgb(render_step(eight_points, step.index, title=SPECIAL_CHARACTERS)), block_size=20
            )
            < 25
        )
    with pypdfium2.PdfDocument(path) as pdf:
        assert pdf.get_metadata_dict()["Title"] == SPECIAL_CHARACTERS
        assert not list(pdf[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    assert b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes()


@pytest.mark.parametrize(
    "title",
    ["first office", "Größe ≤ 5 € (año)", "אדום", "مرحبا", "\u2068red\u2069, blue", "cafe\u0301 noir"],
    ids=["ligatures", "accents", "Hebrew", "joined Arabic", "isolates", "composed glyph"],
)
def test_pdf_text_can_be_extracted(eight_points, tmp_path, title):
    ((_, text),) = read_pdf_pages(eight_points.save(tmp_path / "a.pdf", 0, title=title))
    assert title.replace("\u2068", "").replace("\u2069", "") in text


@pytest.mark.parametrize(
    "title", ["مرحبا بالعالم 12 (ok)", "\u2068אדום\u2069 · (8, 3)", "AVATAR To, Wo. q\u0323\u0307"]
)
def test_pdf_glyphs_are_positioned_as_in_the_raster(eight_points, tmp_path, title):
    ((pixels, _),) = read_pdf_pages(eight_points.save(tmp_path / "a.pdf", 0, title=title))
    expected = rasterize_to_rgb(render_step(eight_points, 0, title=title))
    column_profiles = [np.convolve((255 - image[:45]).sum(axis=(0, 2)), np.ones(3)) for image in (pixels, expected)]
    assert np.corrcoef(column_profiles)[0, 1] > 0.97


def test_arabic_ligature_leaves_other_words_extractable(eight_points, tmp_path):
    ((_, text),) = read_pdf_pages(eight_points.save(tmp_path / "a.pdf", 0, title="السلام عليكم مرحبا"))
    assert {"عليكم", "مرحبا"} <= set(text.split())


def test_each_numbered_pdf_embeds_its_fonts(eight_points, tmp_path):
    eight_points.save(tmp_path / "{step}.pdf", steps=[2, 5])
    (_, text), *other_pages = read_pdf_pages(tmp_path / "05.pdf")
    assert eight_points.steps[5].headline in text and not other_pages


def test_svg_has_real_text_and_embeds_its_font(eight_points, tmp_path):
    path = eight_points.save(
        tmp_path / "a.svg", 3, title=SPECIAL_CHARACTERS, size=(800, 600), captions={3: "<b>mine</b>"}
    )
    root = ET.parse(path).getroot()
    assert (root.get("width"), root.get("height")) == ("800", "600") and "sans-serif" in root.get("font-family")
    assert {SPECIAL_CHARACTERS, "A1", "<b>mine</b>"} <= {text.text for text in root.iter(f"{SVG}text")}
    assert root.find(f"{SVG}title").text == f"{eight_points.steps[3].headline}\n<b>mine</b>"
    embedded = {weight: set(map(chr, font.getBestCmap())) for weight, font in read_svg_fonts(path)}
    for text in root.iter(f"{SVG}text"):
        assert set(text.text) <= embedded[700 if text.get("font-weight") else 400]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_control_characters_give_valid_documents(eight_points, tmp_path):
    options = {"title": "a\x01b", "captions": {0: "a\x01b"}}
    root = ET.parse(eight_points.save(tmp_path / "a.svg", 0, **options)).getroot()
    assert "a\ufffdb" in {text.text for text in root.iter(f"{SVG}text")}
    (slide,) = pptx.Presentation(eight_points.save(tmp_path / "a.pptx", 0, **options)).slides
    assert slide.notes_slide.notes_text_frame.text == "a\ufffdb"
    assert len(read_pdf_pages(eight_points.save(tmp_path / "a.pdf", 0, **options))) == 1


def test_font_option_applies_to_png_pdf_and_svg(eight_points, tmp_path):
    png, pdf, svg = (eight_points.save(tmp_path / f"a.{suffix}", 2, font="serif") for suffix in ("png", "pdf", "svg"))
    assert set(re.findall(rb"\+(DejaVu[\w-]+)", pdf.read_bytes())) == {b"DejaVuSerif", b"DejaVuSerif-Bold"}
    assert {(weight, font["name"].getDebugName(1)) for weight, font in read_svg_fonts(svg)} == {
        (400, "DejaVu Serif"),
        (700, "DejaVu Serif"),
    }
    pixels = to_rgb_array(Image.open(png))
    assert (
        compute_block_error(read_pdf_pages(pdf)[0][0], pixels, 20)
        < 25
        < compute_block_error(rasterize_to_rgb(render_step(eight_points, 2)), pixels)
    )


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_rendered_in_png_pdf_and_svg_in_both_weights(eight_points, tmp_path, chinese_family):
    png, pdf, svg = (eight_points.save(tmp_path / f"a.{suffix}", 2, **CHINESE) for suffix in ("png", "pdf", "svg"))
    regular, bold = (
        get_typeface("DejaVu Sans").rasterize_text("聚类", 30, is_bold)[2].sum() for is_bold in (False, True)
    )
    assert bold > 1.2 * regular
    ((pixels, text),) = read_pdf_pages(pdf)
    assert CHINESE["title"] in text and CHINESE["captions"][2] in text
    assert compute_block_error(pixels, to_rgb_array(Image.open(png)), block_size=20) < 25
    pdf_fonts = read_pdf_fonts(pdf)
    # Strict viewers reject a FontFile2 that has CFF outlines, as most Chinese fonts do.
    assert all(font.sfntVersion == "\0\1\0\0" and "glyf" in font for font in pdf_fonts)
    assert [font["name"].getDebugName(1) for font in pdf_fonts].count(chinese_family) == 2
    embedded = [
        (weight, font["OS/2"].usWeightClass) for weight, font in read_svg_fonts(svg) if ord("中") in font.getBestCmap()
    ]
    assert sorted(embedded) == [(400, 400), (700, 700)]


@pytest.mark.browser
def test_svg_in_browser_matches_raster(default_run, tmp_path, browser):
    options = {"theme": "dark", "font": "STIXGeneral"}  # bundled with matplotlib, so only the SVG supplies it
    pixels = render_svg(default_run.save(tmp_path / "a.svg", 2, **options), browser, (960, 540))
    assert compute_block_error(pixels, rasterize_to_rgb(render_step(default_run, 2, **options)), block_size=20) < 25


@pytest.mark.parametrize("size", [(960, 540), (500, 800)])
def test_presentation_has_slide_with_text_for_each_step(eight_points, tmp_path, size):
    options = {"size": size, "title": SPECIAL_CHARACTERS, "captions": {3: SPECIAL_CHARACTERS}}
    presentation = pptx.Presentation(eight_points.save(tmp_path / "a.pptx", steps=[2, 3], **options))
    assert presentation.slide_width / presentation.slide_height == pytest.approx(size[0] / size[1])
    assert (presentation.core_properties.title, presentation.core_properties.last_modified_by) == (
        SPECIAL_CHARACTERS,
        "",
    )
    for slide, index, caption in zip(
        presentation.slides, [2, 3], [eight_points.steps[2].caption, SPECIAL_CHARACTERS], strict=True
    ):
        title, picture = slide.shapes
        assert title == slide.shapes.title and eight_points.steps[index].headline in title.text
        assert title.left + title.width <= presentation.slide_width
        assert (picture.left, picture.top, picture.width, picture.height) == (
            0,
            0,
            presentation.slide_width,
            presentation.slide_height,
        )
        assert slide.notes_slide.notes_text_frame.text == caption
        assert caption in picture.element.nvPicPr.cNvPr.get("descr")
        pixels = to_rgb_array(Image.open(io.BytesIO(picture.image.blob)))
        assert np.array_equal(pixels, rasterize_to_rgb(render_step(eight_points, index, **options), 1920 / max(size)))


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not on PATH")
def test_libreoffice_renders_choose_k_presentation(tmp_path):
    choice = kv.choose_k(kv.datasets.blobs(60))
    path = choice.save(tmp_path / "a.pptx", steps=[1, 3])
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", tmp_path, path]
    subprocess.run(command, check=True, capture_output=True, timeout=180)
    for (pixels, _), index in zip(read_pdf_pages(tmp_path / "a.pdf"), [1, 3], strict=True):
        assert compute_block_error(pixels, rasterize_to_rgb(render_step(choice, index)), block_size=20) < 25
