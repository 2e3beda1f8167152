"""Time kmeans_viz beside its peers, and print the ratios: `python benchmarks/race.py [name ...]`.

Times are by the clock, from the call to the finished file, and the median of three alternating repeats. A function
that has used one second is not repeated. Imports are left out except for the command. Our caches of measured and
rasterized text are cleared before each repeat. A benchmark with its own peers is in a file of its name.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import recipes
import widgets
from PIL import Image

import kmeans_viz as kv
from kmeans_viz.backends import agg, fonts

REPEAT_COUNT, TIME_BUDGET_SECONDS = 3, 1
CACHES = [fonts.get_typeface, *(each for each in vars(agg).values() if hasattr(each, "cache_clear"))]
EXTERNAL_BENCHMARKS = ["relatives", "cube", "photograph", "agglomerative", "dbscan", "tracing", "players"]


def measure_seconds(*functions):
    """The median time of each."""
    times = [[] for _ in functions]
    for _ in range(REPEAT_COUNT):
        for function, durations in zip(functions, times, strict=True):
            if sum(durations) < TIME_BUDGET_SECONDS:
                for cache in CACHES:
                    cache.cache_clear()
                start = time.perf_counter()
                function()
                durations.append(time.perf_counter() - start)
                recipes.plt.close("all")
    return [statistics.median(durations) for durations in times]


def print_row(work, peer, ours, theirs, unit="ms"):
    scale = {"ms": 1e3, "kB": 1e-3, "s": 1}[unit]
    ours_text, theirs_text = (f"{float(f'{value * scale:.3g}'):,g} {unit}" for value in (ours, theirs))
    print(f"| {work} | {peer} | {ours_text} | {theirs_text} | {theirs / ours:.1f} |", flush=True)


def count_frames(gif):
    with Image.open(gif) as image:
        return image.n_frames


def make_saver(points, k, path):
    return lambda: kv.kmeans(points, k).save(path)


def benchmark_gif(directory):
    """Each peer draws enough frames that making its figure hardly counts."""
    for n, k, frames in [(300, 4, 80), (1000, 20, 60), (100_000, 4, 15)]:
        points, ours = kv.datasets.blobs(n, k), directory / "ours.gif"
        peers = {
            "blitting, a `plot` a cluster, and imageio": (recipes.save_blitted_gif, 100),
            "reused artists and imageio": (recipes.save_imageio_gif, frames),
        }
        if n == 300:  # the two that tutorials use are never the fastest
            peers["FuncAnimation with ffmpeg"] = recipes.save_with_ffmpeg, 50
            peers["FuncAnimation with Pillow"] = recipes.save_pillow_gif, 50
        files = [directory / f"{index}.gif" for index in range(len(peers))]
        calls = [
            partial(recipe, points, k, count, file) for (recipe, count), file in zip(peers.values(), files, strict=True)
        ]
        our_time, *times = measure_seconds(make_saver(points, k, ours), *calls)
        work = f"GIF, {n:,} points, k={k}"
        for peer, file, durations in zip(peers, files, times, strict=True):
            print_row(f"{work}, a frame", peer, our_time / count_frames(ours), durations / count_frames(file))
        if n == 300:
            sizes = (path.stat().st_size / count_frames(path) for path in (ours, file))
            print_row(f"{work}, bytes a frame", peer, *sizes, "kB")


def benchmark_pdf(directory):
    for n, k in [(300, 4), (1000, 20), (100_000, 4)]:
        points = kv.datasets.blobs(n, k)
        pages = len(kv.kmeans(points, k).steps)
        times = measure_seconds(
            make_saver(points, k, directory / "ours.pdf"),
            partial(recipes.save_pdf_pages, points, k, pages, directory / "theirs.pdf"),
        )
        print_row(
            f"PDF, {n:,} points, k={k}, a page of {pages}", "`PdfPages` with reused artists", *np.divide(times, pages)
        )


def benchmark_video_and_player(directory):
    points, frames = kv.datasets.blobs(), 50
    # Pauses and frames that repeat are not counted: only the different pictures, which are the GIF's frames.
    run = kv.kmeans(points, 4)
    our_frames = count_frames(run.save(directory / "count.gif"))
    for suffix, work, peer, recipe in [
        ("mp4", "MP4", "FuncAnimation with ffmpeg", recipes.save_with_ffmpeg),
        ("html", "Player", "`to_jshtml`", recipes.save_jshtml),
    ]:
        ours, theirs = directory / f"ours.{suffix}", directory / f"theirs.{suffix}"
        our_time, their_time = measure_seconds(make_saver(points, 4, ours), partial(recipe, points, 4, frames, theirs))
        print_row(f"{work}, a frame", peer, our_time / our_frames, their_time / frames)
    print_row(f"{work}, bytes a frame", peer, ours.stat().st_size / our_frames, theirs.stat().st_size / frames, "kB")


def benchmark_slider(directory):
    moves, drags = widgets.measure_slider(), widgets.measure_drag()
    peer = "`interact` with a new figure"
    print_row("Slider, an unseen step", peer, moves["ours_ms"] / 1e3, moves["recipe_ms"] / 1e3)
    print_row("Dragging a centroid, 1,000 points", peer, 1 / drags["ours_fps"], 1 / drags["recipe_fps"])


def benchmark_page_startup(directory):
    times = widgets.measure_page_startup()
    print_row("Starting the playground's page", "Pyodide and numpy alone", times["ours_s"], times["pyodide_s"], "s")


def benchmark_recording(directory):
    for n, k in [(300, 4), (10_000, 8), (1_000_000, 8)]:
        points = kv.datasets.blobs(n, k, spread=1.5, random_state=3)
        fit_run = partial(kv.kmeans, points, init=points[:k])
        iterations = fit_run().n_iter
        unrecorded = partial(recipes.fit_unrecorded_kmeans, points, points[:k])
        assert unrecorded().n_iter_ == iterations
        ours, stepped, fit = measure_seconds(
            fit_run, partial(recipes.fit_stepped_kmeans, points, points[:k], iterations), unrecorded
        )
        work = f"Recording {n:,} points, k={k}, {iterations} iterations"
        print_row(work, "scikit-learn with `max_iter=1`", ours, stepped)
        print_row(work, "scikit-learn's unrecorded fit", ours, fit)


def benchmark_choose_k(directory):
    points = kv.datasets.blobs(5000, 5, random_state=1)
    times = measure_seconds(partial(kv.choose_k, points), partial(recipes.compute_elbow_and_silhouettes, points))
    print_row("`choose_k`, 5,000 points, k 1 to 10, 10 restarts", "`KMeans` and `silhouette_score`", *times, "s")


def benchmark_command(directory):
    def make_process_call(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], cwd=directory, check=True, capture_output=True)

    ours = make_process_call("-m", "kmeans_viz")
    ours()
    np.save(directory / "points.npy", kv.datasets.blobs())
    script = make_process_call(
        recipes.__file__, "points.npy", str(count_frames(directory / "kmeans.gif")), "theirs.gif"
    )
    print_row(
        "The command's first GIF, whole process",
        "a script with imageio, as many frames",
        *measure_seconds(ours, script),
        "s",
    )


def warm_up(directory):
    """Load what either side imports only when it first draws."""
    points = kv.datasets.blobs(30)
    for suffix, recipe in [("gif", recipes.save_imageio_gif), ("pdf", recipes.save_pdf_pages)]:
        kv.kmeans(points, 2).save(directory / f"ours.{suffix}", steps=0)
        recipe(points, 2, 2, directory / f"theirs.{suffix}")


BENCHMARKS = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        benchmark_gif,
        benchmark_pdf,
        benchmark_video_and_player,
        benchmark_slider,
        benchmark_page_startup,
        benchmark_recording,
        benchmark_choose_k,
        benchmark_command,
    )
}

if __name__ == "__main__":
    print("| Work | Peer | Ours | Theirs | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        warm_up(Path(scratch))
        for name in sys.argv[1:] or [*BENCHMARKS, *EXTERNAL_BENCHMARKS]:
            (BENCHMARKS.get(name) or resolve_name(f"{name}:benchmark_{name}"))(Path(scratch))
