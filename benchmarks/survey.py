"""Time and peak memory of everything else a user can call: `python benchmarks/survey.py [text ...]`.

Each table has a column for each input and a row for each call. Each cell is measured in a new process, so its time
includes the imports that the call triggers. Given text, only the tables, inputs or calls that contain it are run.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 30
KMEANS_INPUTS = {
    "300 points": "X = kv.datasets.blobs(random_state=7); k = 4",
    "100,000 points, k=20": "X = kv.datasets.blobs(100_000, 20, random_state=7); k = 20",
    "2,000 × 64 columns": "X = rng.normal(size=(2000, 64)).cumsum(axis=1); k = 10",
    "200 iterations": "X = rng.uniform(size=20_000); k = 20; options = {'max_iter': 200}",
}
KMEANS_CALLS = [
    "kv.kmeans(X, k, **options)",
    "run.plot().savefig('x.png')",
    *(f"run.save('x.{suffix}')" for suffix in ("gif", "html", "mp4", "webp", "pdf", "csv")),
    "run.save('x.pptx', steps=slice(50))",
    "run.storyboard().savefig('x.png')",
    "run.widget()",
    "kv.playground(X, k)",
    "kv.compare(run, other).save('x.gif')",
    "kv.choose_k(X)",
    "run.silhouette()",
    "run.dendrogram()",
    "kv.kmeans('in.csv', k, max_iter=1)",
]
RELATIVES = ("fuzzy_cmeans", "gaussian_mixture", "kmedoids", "minibatch_kmeans")
ALGORITHM_INPUTS = {
    **{name: f"algorithm = '{name}'; k = 5" for name in (*RELATIVES, "agglomerative", "bisecting_kmeans")},
    "dbscan": "algorithm = 'dbscan'; k = 0.5",  # its second argument is eps
}
ALGORITHM_CALLS = [
    "getattr(kv, algorithm)(X, k, **options)",
    "run.save('x.gif')",
    "run.save('x.html')",
    "run.save('x.pdf', steps=slice(50))",
    "run.storyboard().savefig('x.png')",
    "run.widget()",
    "run.compare_classes(X[:, 0] > 0).plot()",
    "kv.compare(run, other).save('x.gif')",
    "kv.choose_k(X, algorithm=algorithm)",
    "getattr(kv, algorithm)(photograph, 8)",
]
OTHER_INPUTS = {
    "Photograph": "X = photograph; k = 8",
    "Digits": "from sklearn.datasets import load_digits; X = load_digits().images; k = 10",
    "3-D": "X = rng.normal(size=(1000, 3)); k = 5; display = {'view': (0, 1, 2)}",
    "Distance matrix": (
        "from scipy.spatial.distance import cdist; X = cdist(X, X); k = 5; "
        "algorithm = 'kmedoids'; options = {'metric': 'precomputed'}"
    ),
    "1,000,000 points": "X = kv.datasets.blobs(1_000_000, random_state=7); k = 4",
}
OTHER_CALLS = [ALGORITHM_CALLS[0], "run.save('x.gif', **display)", "run.save('x.html', **display)"]
EXERCISE_CALLS = [
    "kv.class_set(range(size))",
    "homework.save('x.html')",
    "homework.save('x.html', answers=True)",
    "homework.save_key('x.html')",
    "kv.trace_function(cluster_vectorized, np.array(X[:size]), 4).save('x.gif')",
]
TABLES = {
    "k-means": (KMEANS_INPUTS, KMEANS_CALLS),
    "Algorithms, 2,000 points": (ALGORITHM_INPUTS, ALGORITHM_CALLS),
    "Other data": (OTHER_INPUTS, OTHER_CALLS),
    "Exercises": ({f"size={size}": f"size = {size}" for size in (30, 300)}, EXERCISE_CALLS),
}
DEFAULTS = """
import importlib.util, resource, sys, time
from pathlib import Path
import numpy as np, kmeans_viz as kv
algorithm, options, display, rng = "kmeans", {}, {}, np.random.default_rng(7)
X = kv.datasets.blobs(2000, 5, spread=1.5, random_state=7)
photograph = Path(importlib.util.find_spec("sklearn").origin).parent / "datasets/images/china.jpg"
"""
PREREQUISITES = {  # each is run, untimed, before a call that contains its key
    "run": "run = getattr(kv, algorithm)(X, k, **options)",
    "other": "other = kv.kmeans(X, run.k, random_state=1, **options)",
    "in.csv": "np.savetxt('in.csv', X, '%.6f', ',')",
    "homework": "homework = kv.class_set(range(size))",
    "cluster_vectorized": (
        f"sys.path.append({str(Path(__file__).resolve().parents[1] / 'tests')!r}); "
        "from support.student_code import cluster_vectorized"
    ),
}
TIMED_CALL = """
start = time.perf_counter()
try:
    {call}
    print(f"{{time.perf_counter() - start:.2f}} s, {{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}} MB")
except kv.InputError:
    print("not supported")
"""


def measure_call(setup, call):
    """Return the table cell for `call`, which runs after `setup` in a new process."""
    prerequisites = [code for name, code in PREREQUISITES.items() if name in call]
    command = [sys.executable, "-c", "\n".join([DEFAULTS, setup, *prerequisites, TIMED_CALL.format(call=call)])]
    with tempfile.TemporaryDirectory() as directory:
        try:
            return subprocess.check_output(command, cwd=directory, text=True, timeout=TIMEOUT_SECONDS).strip()
        except subprocess.TimeoutExpired:
            return f"over {TIMEOUT_SECONDS} s"


def filter_names(names):
    return [name for name in names if any(text in name for text in sys.argv[1:] or [""])]


if __name__ == "__main__":
    for title, (inputs, calls) in TABLES.items():
        if filter_names([title, *inputs, *calls]):
            names = filter_names(inputs) or inputs
            print(f"\n| {title} | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
            for call in filter_names(calls) or calls:
                print(f"| `{call}` | {' | '.join(measure_call(inputs[name], call) for name in names)} |", flush=True)
