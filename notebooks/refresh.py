"""Run the lessons and store their outputs: whole players, and small stills of all else.

python notebooks/refresh.py                      # all of them
python notebooks/refresh.py notebooks/2-*.ipynb  # some
"""

import argparse
import asyncio
import base64
import io
import re
import tempfile
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image
from scipy.spatial import KDTree

LESSONS = sorted(Path(__file__).parent.glob("[0-9]-*.ipynb"))
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
MAX_WIDTH = 960
EXACT_COLORS, SPREAD_COLORS, PHOTOGRAPH_COLORS = 48, 80, 128
MAX_DRAWING_COLORS = 15_000  # no drawing has so many
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
OVERWRITTEN = re.compile(r".*\r")  # by a progress bar
PLAYER, ASK_FIRST = "<kmeans-player-", "**Ask, then run.**"
INLINE_PICTURE = re.compile(r"(?<=data:image/png;base64,)[\w+/=]+")


def execute_notebook(notebook: NotebookNode) -> None:
    """Run every cell in a temporary directory, which receives the files that the lesson writes."""
    with tempfile.TemporaryDirectory() as directory:
        # Its plain `execute` leaves an event loop open in each thread that calls it.
        asyncio.run(NotebookClient(notebook, timeout=300, store_widget_state=False).async_execute(cwd=directory))


def compact_notebook(notebook: NotebookNode) -> None:
    """Keep each player, a still of each widget and GIF, and nothing that differs from run to run."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = _merge_streams([output for output in cell.outputs if _is_kept(output)])
            for output in cell.outputs:
                if "data" in output:
                    _compact_bundle(output)
    _fold_answers(notebook)


def _fold_answers(notebook: NotebookNode) -> None:
    """The outputs that follow a call for predictions open folded in Jupyter, until their cell is run or clicked."""
    asked = False
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            asked = ASK_FIRST in cell.source
        else:
            cell.metadata = nbformat.from_dict(
                {"collapsed": True, "jupyter": {"outputs_hidden": True}} if asked else {}
            )


def _is_kept(output: NotebookNode) -> bool:
    """A widget needs its kernel, and its still is the next output."""
    return output.get("name") != "stderr" and WIDGET_VIEW not in output.get("data", {})


def _merge_streams(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Printed text arrives in pieces that depend on timing, as does whether a progress bar shows."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if joined and output.output_type == joined[-1].output_type == "stream":
            joined[-1].text += output.text
        else:
            joined.append(output)
    for output in joined:
        if output.output_type == "stream":
            output.text = OVERWRITTEN.sub("", output.text)
    return [output for output in joined if output.get("text") != ""]


def _compact_bundle(output: NotebookNode) -> None:
    kind = next((kind for kind in ("image/png", "image/gif") if kind in output.data), None)
    html = INLINE_PICTURE.sub(lambda found: _encode_still(found[0]), output.data.get("text/html", ""))
    if kind:
        alt = output.metadata.get(kind, {}).get("alt")
        output.data = {"image/png": _encode_still(output.data[kind])} | ({"text/html": html} if PLAYER in html else {})
        output.metadata = {"image/png": {"alt": alt}} if alt else {}
    elif html:  # without the plain text, whose first line Jupyter would show on a folded answer
        output.data = {"text/html": html}


def _encode_still(encoded: str) -> str:
    """A picture, or the last frame of an animation, as a PNG with a palette. Both are in base64."""
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as image:
        image.seek(getattr(image, "n_frames", 1) - 1)
        picture = image.convert("RGB")
    if picture.width > 1.25 * MAX_WIDTH:
        picture = picture.resize((MAX_WIDTH, picture.height * MAX_WIDTH // picture.width), Image.Resampling.BOX)
    buffer = io.BytesIO()
    _quantize_image(picture).save(buffer, "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def _quantize_image(picture: Image.Image) -> Image.Image:
    """The commonest colours stay exact: Pillow alone would give neighbouring pale cells one tint."""
    packed = np.asarray(picture.convert("RGBX")).view(np.uint32)[..., 0]
    distinct, inverse, counts = np.unique(packed, return_inverse=True, return_counts=True)
    colors = distinct.view(np.uint8).reshape(-1, 4)[:, :3]
    spread = picture.quantize(SPREAD_COLORS, Image.Quantize.MAXCOVERAGE).getpalette() or []
    if len(colors) > MAX_DRAWING_COLORS:
        spread += picture.quantize(PHOTOGRAPH_COLORS).getpalette() or []
    palette = np.vstack([colors[np.argsort(-counts, kind="stable")[:EXACT_COLORS]], np.reshape(spread, (-1, 3))])
    indexed = Image.fromarray(KDTree(palette).query(colors)[1].astype(np.uint8)[inverse].reshape(packed.shape))
    indexed.putpalette(palette.ravel().tolist())
    return indexed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lessons", nargs="*", type=Path, default=LESSONS)
    for path in parser.parse_args().lessons:
        notebook = nbformat.read(path, as_version=4)
        execute_notebook(notebook)
        compact_notebook(notebook)
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
