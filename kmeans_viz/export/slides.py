"""PowerPoint export: one slide per step, filled by its image, with the caption in the speaker notes."""

import io
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from PIL import Image
lazy from pptx import Presentation
lazy from pptx.opc.constants import RELATIONSHIP_TYPE

from kmeans_viz.errors import InputError
from kmeans_viz.export.images import encode_png, iter_pngs
from kmeans_viz.export.svg import describe_step, sanitize_xml_text
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.options import TRANSPARENT
from kmeans_viz.progress import track_progress

LONG_SIDE_EMU = 12_192_000  # the width of PowerPoint's 16:9 slides
MIN_SIDE_EMU = 914_400  # PowerPoint's limit
MIN_LONG_SIDE_PIXELS = 1920  # for a projector
MAX_TITLE_LENGTH = 255
IMAGE_PATH = "media/image{}.png"
PRESENTATION_NAMESPACE = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def create_presentation() -> Any:
    """Return an empty python-pptx presentation, or raise `InputError` if python-pptx is not installed."""
    if not find_spec("pptx"):
        raise InputError("Saving .pptx needs the slides extra: pip install python-pptx")
    return Presentation()


def write_slides(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write a presentation with a slide for each step in `indices`.

    python-pptx would keep every image in memory and compare each with all the others. It is therefore given one
    placeholder image, and the steps' images are streamed into a copy of its archive.
    """
    buffer = io.BytesIO()
    _build_presentation(animation, indices).save(buffer)
    pngs = iter_pngs(animation, indices, max(MIN_LONG_SIDE_PIXELS / max(animation.options.size), 1))
    placeholder_path = IMAGE_PATH.format(1)
    # A default `ZipInfo` has a constant timestamp, so the same input gives the same file.
    with ZipFile(buffer) as source, ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if match := re.fullmatch(r"ppt/slides/_rels/slide(\d+)\.xml\.rels", name):
                content = content.replace(placeholder_path.encode(), IMAGE_PATH.format(match[1]).encode())
            if not name.endswith(placeholder_path):
                target.writestr(ZipInfo(name), content, ZIP_DEFLATED)
        for number, png in enumerate(track_progress(pngs, "Drawing", "slides", len(indices)), 1):
            target.writestr(ZipInfo(f"ppt/{IMAGE_PATH.format(number)}"), png)


def _build_presentation(animation: Animation, indices: Sequence[int]) -> Any:
    """Return a presentation whose slides have their text and the placeholder image."""
    presentation, size = create_presentation(), animation.options.size
    emu_per_pixel = max(LONG_SIDE_EMU / max(size), MIN_SIDE_EMU / min(size))
    width, height = (round(emu_per_pixel * side) for side in size)
    _resize_slides(presentation, width, height)
    properties = presentation.core_properties
    properties.title = sanitize_xml_text(animation.title)[:MAX_TITLE_LENGTH]
    properties.last_modified_by = properties.comments = ""

    layout, placeholder = presentation.slide_layouts.get_by_name("Title Only"), encode_png(Image.new("RGB", (1, 1)))
    for index in indices:
        slide, text = presentation.slides.add_slide(layout), animation.get_text(index)
        # The image covers the title, which is there for the outline view and for screen readers.
        slide.shapes.title.text = sanitize_xml_text(" · ".join(filter(None, [text.headline, text.counter])))
        if animation.options.background == TRANSPARENT:  # the title would show through, so it goes above the slide
            title = slide.shapes.title
            title.left, title.top, title.width, title.height = 0, -2 * title.height, width, title.height
        picture = slide.shapes.add_picture(io.BytesIO(placeholder), 0, 0, width, height)
        picture.element.find(".//{*}cNvPr").set("descr", describe_step(animation, index))
        slide.notes_slide.notes_text_frame.text = sanitize_xml_text(text.caption)
    _register_notes_master(presentation)
    return presentation


def _register_notes_master(presentation: Any) -> None:
    """Add the `p:notesMasterIdLst` that python-pptx omits. Keynote rejects a file that has notes without it."""
    root = presentation.element
    relationship_id = presentation.part.relate_to(presentation.notes_master.part, RELATIONSHIP_TYPE.NOTES_MASTER)
    id_list = root.makeelement(f"{PRESENTATION_NAMESPACE}notesMasterIdLst")
    id_list.append(root.makeelement(f"{PRESENTATION_NAMESPACE}notesMasterId", {RELATIONSHIP_ID: relationship_id}))
    root.find("{*}sldMasterIdLst").addnext(id_list)  # the schema requires this position


def _resize_slides(presentation: Any, width: int, height: int) -> None:
    """Set the slide size in EMU, and scale the template's placeholders to it for slides that the user adds."""
    x_scale, y_scale = width / presentation.slide_width, height / presentation.slide_height
    # A layout's placeholder that has no transform of its own inherits the master's.
    for page in (presentation.slide_master, *presentation.slide_layouts):
        for element in page.element.xpath(".//a:xfrm/a:off | .//a:xfrm/a:ext"):
            for name, value in element.items():  # x and y, or cx and cy
                element.set(name, str(round(int(value) * (x_scale if name.endswith("x") else y_scale))))
    presentation.slide_width, presentation.slide_height = width, height
    presentation.element.find("{*}sldSz").attrib.pop("type", None)  # the template's value declares 4:3
