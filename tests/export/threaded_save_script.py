"""Saves every format from three threads at once, as a web server would, while the main thread plots in a custom style.

It runs as a subprocess, because the race condition that it detects aborts the interpreter.
"""

import io
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

import kmeans_viz as kv
from kmeans_viz.export.formats import ANIMATION_SUFFIXES

run = kv.kmeans(kv.datasets.blobs(40), 3)


def save_every_format(name):
    for suffix in ANIMATION_SUFFIXES:
        steps = 3 if suffix in (".png", ".svg") else [3, 4]
        run.save(Path(sys.argv[1], f"{name}{suffix}"), steps=steps, size=(400, 300), speed=4, title="Threads")
    run.plot().canvas.draw()


def plot_with_custom_style():
    with matplotlib.style.context(["dark_background", {"pdf.use14corefonts": True, "pdf.compression": 0}]):
        expected = dict.copy(matplotlib.rcParams)
        figure = Figure((2, 2))
        figure.subplots().plot([1, 2])
        figure.savefig(io.BytesIO(), format="pdf")
        assert dict.copy(matplotlib.rcParams) == expected


sys.setswitchinterval(1e-3)
initial_rc_params = dict.copy(matplotlib.rcParams)
with ThreadPoolExecutor(3) as pool:
    futures = [pool.submit(save_every_format, name) for name in range(3)]
    while wait(futures, timeout=0.2).not_done:
        plot_with_custom_style()
for future in futures:
    future.result()
save_every_format("alone")
assert dict.copy(matplotlib.rcParams) == initial_rc_params
