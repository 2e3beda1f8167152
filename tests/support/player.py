"""Decoders for a player's recording and for its canvas."""

import base64
import io
import json
import re
import zlib

import numpy as np
from PIL import Image


def extract_recording(html):
    return json.loads(zlib.decompress(base64.b64decode(re.search(r'data-recording="([^"]+)"', html)[1])))


def decode_base64_png(png):
    """Return the RGB pixels of a PNG in base64 or in a data URL."""
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png.split(",")[-1]))).convert("RGB"), int)


def locate_color(pixels, color):
    """Return the median (x, y) of the pixels that equal `color`, as fractions of the image size."""
    rows, columns = np.nonzero((pixels == tuple(bytes.fromhex(color[1:]))).all(axis=2))
    return np.array([np.median(columns) / pixels.shape[1], np.median(rows) / pixels.shape[0]])
