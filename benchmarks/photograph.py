"""A photograph's GIF, beside scikit-learn stepped with `imshow` and imageio: `python benchmarks/race.py photograph`.

The photograph is scikit-learn's china.jpg, by danielbuechele (CC BY 2.0). Both sides read the file, start from the
same colours and run until no pixel switches. The peer reuses its artists and draws only the picture and a title, once
an iteration. Our frames are not the same ones, as some are motion and late iterations are thinned, so the time for
the whole file is given too.
"""

from functools import partial
from importlib.resources import files

import imageio.v3 as iio
import matplotlib.pyplot as plt
import numpy as np
from race import count_frames, measure_seconds, print_row
from sklearn.cluster import KMeans

import kmeans_viz as kv

CHINA = str(files("sklearn.datasets.images") / "china.jpg")
PEER = "scikit-learn, `imshow` and imageio"


def save_stepped_gif(centroids, iterations, path):
    photograph = iio.imread(CHINA)
    pixels = photograph.reshape(-1, 3).astype(float)
    figure, ax = plt.subplots(figsize=(9.6, 5.4), dpi=100)
    picture, title, frames = ax.imshow(photograph, interpolation="nearest"), ax.set_title(""), []
    ax.set_axis_off()
    for iteration in range(1, iterations + 1):
        model = KMeans(len(centroids), init=centroids, n_init=1, max_iter=1, tol=0, copy_x=False).fit(pixels)
        centroids = model.cluster_centers_
        picture.set_data(centroids.round().astype(np.uint8).take(model.labels_, axis=0).reshape(photograph.shape))
        title.set_text(f"Iteration {iteration}")
        figure.canvas.draw()
        frames.append(np.array(figure.canvas.buffer_rgba()))  # as RGBA, which Pillow quantises far faster than RGB
    iio.imwrite(path, frames, duration=240, loop=0)


def save_our_gif(k, path):
    kv.kmeans(CHINA, k).save(path)


def benchmark_photograph(directory):
    ours, theirs = directory / "ours.gif", directory / "theirs.gif"
    for k in (4, 16):
        run = kv.kmeans(CHINA, k)
        peer = partial(save_stepped_gif, np.array(run.steps[1].centroids), run.n_iter, theirs)
        our_time, their_time = measure_seconds(partial(save_our_gif, k, ours), peer)
        work = f"A photograph's GIF, k={k}"
        print_row(f"{work}, a frame", PEER, our_time / count_frames(ours), their_time / count_frames(theirs))
        print_row(
            f"{work}, all {count_frames(ours)} frames against {count_frames(theirs)}", PEER, our_time, their_time, "s"
        )
