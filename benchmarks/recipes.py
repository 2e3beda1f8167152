"""The peers: k-means animated and scored as a competent matplotlib or scikit-learn user would write it.

The animations draw only cells, points, centroids and a title, at 960x540, and reuse their artists.
Run as a script, this writes a GIF of so many frames with reused artists and imageio.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np

matplotlib.use("agg")
import matplotlib.pyplot as plt

COLORS = np.array(plt.get_cmap("tab20").colors)[np.r_[0:20:2, 1:20:2]]


def assign_labels(points, centroids):
    return ((points[:, None] - centroids) ** 2).sum(axis=2).argmin(axis=1)


def clip_cell(centroids, cluster, corners):
    """A centroid's cell: the corners of the view, cut by its bisector with each of the others."""
    for other in centroids[((centroids - centroids[cluster]) ** 2).sum(axis=1).argsort()[1:]]:  # the nearest cut most
        side = (corners - (centroids[cluster] + other) / 2) @ (other - centroids[cluster])
        if (side <= 0).all():
            continue
        kept = []
        for i in range(-1, len(corners) - 1):
            if side[i] <= 0:
                kept.append(corners[i])
            if (side[i] <= 0) != (side[i + 1] <= 0):
                kept.append(corners[i] + side[i] / (side[i] - side[i + 1]) * (corners[i + 1] - corners[i]))
        corners = np.reshape(kept, (-1, 2))
    return corners


def build_animation(points, k, frames, iterations=5, scatter=True):
    """A figure, and a function that sets it to a frame. Centroids glide; colours change once an iteration.

    Without `scatter`, each cluster is a `plot` of markers, which few tutorials do but which is faster.
    """
    history, labels = [points[:k]], []
    for _ in range(iterations):
        labels.append(assign_labels(points, history[-1]))
        history.append(np.array([points[labels[-1] == j].mean(axis=0) for j in range(k)]))

    figure, ax = plt.subplots(figsize=(9.6, 5.4), dpi=100)
    area = 20 if len(points) < 5000 else 2
    if scatter:
        markers = ax.scatter(*points.T, s=area, linewidths=0)
    else:
        clusters = [ax.plot(*points[labels[0] == j].T, "o", ms=area**0.5, mew=0, c=COLORS[j])[0] for j in range(k)]
    ax.set_aspect("equal")
    ax.autoscale_view()  # it is deferred, so disabling it first would leave the limits at 0 and 1
    ax.autoscale(False)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    view = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    cells = [ax.fill(*view.T, fc=(*COLORS[j], 0.15), ec="black", zorder=0)[0] for j in range(k)]
    crosses = ax.scatter(*history[0].T, c=COLORS[:k], marker="X", s=200, edgecolors="black", zorder=3)
    title = ax.set_title("", y=1)  # placed by hand, so that no frame has to measure the axes

    def update_frame(frame):
        iteration, fraction = divmod(frame * iterations / frames, 1)
        before, after = history[int(iteration)], history[int(iteration) + 1]
        centroids = before + fraction * (after - before)
        for j, polygon in enumerate(cells):
            polygon.set_xy(clip_cell(centroids, j, view))
        if scatter:
            markers.set_facecolor(COLORS[labels[int(iteration)]])
        elif frame * iterations % frames < iterations:
            for j, cluster in enumerate(clusters):
                cluster.set_data(*points[labels[int(iteration)] == j].T)
        crosses.set_offsets(centroids)
        title.set_text(f"Iteration {iteration + 1:.0f}, frame {frame}")

    return figure, update_frame


def save_imageio_gif(points, k, frames, path):
    import imageio.v3 as iio

    figure, update_frame = build_animation(points, k, frames)
    images = []
    for frame in range(frames):
        update_frame(frame)
        figure.canvas.draw()
        images.append(np.array(figure.canvas.buffer_rgba()))  # as RGBA, which Pillow quantises far faster than RGB
    iio.imwrite(path, images, duration=40, loop=0)


def write_blitted_gif(figure, artists, update_frame, frame_count, path):
    """The fastest that we can make matplotlib: the axes are drawn once, and `artists` over a copy for each frame."""
    import imageio.v3 as iio

    plt.setp(artists, animated=True)
    figure.canvas.draw()
    background, images = figure.canvas.copy_from_bbox(figure.bbox), []
    for frame in range(frame_count):
        update_frame(frame)
        figure.canvas.restore_region(background)
        for artist in artists:
            figure.draw_artist(artist)
        images.append(np.array(figure.canvas.buffer_rgba()))
    iio.imwrite(path, images, duration=40, loop=0)


def save_blitted_gif(points, k, frames, path):
    figure, update_frame = build_animation(points, k, frames, scatter=False)
    (ax,) = figure.axes
    write_blitted_gif(figure, [*ax.patches, *ax.lines, *ax.collections, ax.title], update_frame, frames, path)


def plot_by_color(ax, points):
    """Add a `plot` of markers for each of ten colors, and return a function that colors `points` by their labels."""
    lines = [ax.plot([], [], "o", ms=4 if len(points) < 5000 else 1.5, mew=0, c=color)[0] for color in COLORS[:10]]
    ax.update_datalim(points)
    ax.autoscale_view()

    def set_labels(labels):
        color_indices = labels % len(lines)
        for index, line in enumerate(lines):
            line.set_data(*points[color_indices == index].T)

    return set_labels


def save_pdf_pages(points, k, pages, path):
    from matplotlib.backends.backend_pdf import PdfPages

    figure, update_frame = build_animation(points, k, pages, scatter=False)
    plt.setp(figure.axes[0].lines, rasterized=len(points) > 5000)
    with PdfPages(path) as pdf:
        for page in range(pages):
            update_frame(page)
            pdf.savefig(figure)


def build_func_animation(points, k, frames):
    from matplotlib.animation import FuncAnimation

    figure, update_frame = build_animation(points, k, frames)
    figure.canvas.draw_idle = lambda: None  # or each frame is drawn twice: once for a screen, and once for the file
    return FuncAnimation(figure, update_frame, frames, interval=40)


def save_pillow_gif(points, k, frames, path):
    build_func_animation(points, k, frames).save(path, writer="pillow")


def save_with_ffmpeg(points, k, frames, path):
    from imageio_ffmpeg import get_ffmpeg_exe

    matplotlib.rcParams["animation.ffmpeg_path"] = get_ffmpeg_exe()
    build_func_animation(points, k, frames).save(path, writer="ffmpeg")


def save_jshtml(points, k, frames, path):
    matplotlib.rcParams["animation.embed_limit"] = 1000
    Path(path).write_text(build_func_animation(points, k, frames).to_jshtml())


def fit_stepped_kmeans(points, centroids, iterations):
    from sklearn.cluster import KMeans

    history = []
    for _ in range(iterations):
        model = KMeans(len(centroids), init=centroids, n_init=1, max_iter=1).fit(points)
        centroids = model.cluster_centers_
        history.append((centroids, model.labels_, model.inertia_))
    return history


def fit_unrecorded_kmeans(points, centroids):
    from sklearn.cluster import KMeans

    return KMeans(len(centroids), init=centroids, n_init=1, tol=0).fit(points)


def compute_elbow_and_silhouettes(points):
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    models = [KMeans(k, n_init=10, random_state=0).fit(points) for k in range(1, 11)]
    return [model.inertia_ for model in models], [silhouette_score(points, model.labels_) for model in models[1:]]


if __name__ == "__main__":
    save_imageio_gif(np.load(sys.argv[1]), 4, int(sys.argv[2]), sys.argv[3])
