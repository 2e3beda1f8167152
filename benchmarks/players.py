"""The player of each costly kind of run, beside that of k-means: `python benchmarks/race.py players`."""

from functools import partial

from race import measure_seconds

import kmeans_viz as kv

DATASETS = [
    ("2,000 points in blobs, k=10", kv.datasets.blobs(2000, 10, spread=1.5, random_state=5), 10),
    ("3,000 uniform points, k=6", kv.datasets.uniform(3000, random_state=2), 6),
]
ALGORITHMS = {
    "k-means": kv.kmeans,
    "Gaussian mixture": kv.gaussian_mixture,
    "Fuzzy c-means": kv.fuzzy_cmeans,
    "Mini-batch, 3,000 iterations": partial(kv.minibatch_kmeans, max_iter=3000, tol=0),
}


def benchmark_players(directory):
    print("\n| Data | Player | Steps | Time | Relative to k-means | Size |\n|---|---|--:|--:|--:|--:|")
    for description, points, k in DATASETS:
        runs = [function(points, k) for function in ALGORITHMS.values()]
        paths = [directory / f"{index}.html" for index in range(len(runs))]
        times = measure_seconds(*(partial(run.save, path) for run, path in zip(runs, paths, strict=True)))
        for name, run, path, seconds in zip(ALGORITHMS, runs, paths, times, strict=True):
            cells = [description, name, f"{len(run.steps):,}", f"{seconds:.2f} s", f"{seconds / times[0]:.1f}"]
            print(f"| {' | '.join(cells)} | {path.stat().st_size / 1e6:.2f} MB |", flush=True)
