"""The lessons run, say only what their code shows, and are stored small and clean.

Each function in FINDINGS runs in its lesson's kernel after the last cell, and is given the variables that it names.
It asserts what the lesson claims, and yields phrases, built from the results, that the lesson's text must contain.
"""

import base64
import inspect
import io
import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import nbformat
import numpy as np
import pytest
from PIL import Image
from support.browser import open_loopback_page

import kmeans_viz as kv

LESSON_DIRECTORY = Path(__file__).parents[1] / "notebooks"
refresh = SimpleNamespace(**runpy.run_path(str(LESSON_DIRECTORY / "refresh.py")))
each_lesson = pytest.mark.parametrize("path", refresh.LESSONS, ids=lambda path: path.stem)
MAX_BYTES = 1_000_000
QUESTION = re.compile(r"^> \*\*(?:Ask, then run|Run, then ask)\.\*\*", re.MULTILINE)
PLAYER_PARTS = re.compile(r'<script>.*</script>|data-recording="[^"]*"', re.DOTALL)
WORDS_A_MINUTE, MINUTES_A_QUESTION = 100, 2


def check_watch(points, two, blobs, four, one, switches, again):
    second, third, last = [len(step.changed) for step in two.steps if step.phase == "assign"][1:]
    assert last == 0
    yield f"{second} points change cluster in iteration 2, then {third}, then none"
    yield f"falls from {four.steps[3].inertia:,.0f} to {four.inertia:.0f}"
    yield "Clusters {} and {}.".format(*two.predict([(0, -3), (100, 100)]))
    yield r"\sqrt{(x_1 - \mu_1)^2 + (x_2 - \mu_2)^2}"
    assert np.linalg.norm(two.steps[1].centroids[0] - (0, -1)) == 5
    assert [step.phase for step in two.steps[:5]] == ["data", "init", "boundaries", "assign", "update"]
    assert (four.n_iter, switches[1], switches[5]) == (5, 300, 0)
    assert kv.kmeans(blobs, init=[(4, 1), (4, -1.5), (5.5, 0), (-2, 0)]).inertia > 2 * four.inertia
    assert np.allclose(one.centroids, points.mean(axis=0))
    assert np.array_equal(again.centroids, four.centroids)


def check_explanations():
    from itertools import product

    points = kv.demos["why-the-mean"].run()._context.dataset.points
    inertia = ((points - points.mean(axis=0)) ** 2).sum()
    yield f"cluster of {len(points)} points. With the centroid at their mean, the inertia is {inertia:g}"
    for offset in [(2, 0), (0, -2), (1.2, 1.6)]:
        increase = ((points - points.mean(axis=0) - offset) ** 2).sum() - inertia
        yield rf"{len(points)} \times 2^2 = {increase:g}"
    point_count = len(kv.demos["why-it-stops"].run()._context.dataset.points)
    yield f"divide {point_count} points into 2 clusters"
    partition_count = sum(labels[0] == 0 and any(labels) for labels in product((0, 1), repeat=point_count))
    yield f"There are {partition_count} ways"


def check_tracing(mine, faulty, blobs):
    expected = kv.kmeans(blobs, init=blobs[:4])
    assert mine.verdict.ok and np.allclose(mine.centroids, expected.centroids)
    assert faulty.verdict.iteration == 1 and "all the points" in faulty.verdict.message
    yield "Line {} divides".format(*re.search(r"line (\d+)", " ".join(step.caption for step in faulty.steps)).groups())
    first_update = next(step for step in faulty.steps if step.phase == "update")
    assert (abs(first_update.centroids) < abs(expected.steps[4].centroids)).all()


def check_numpy(run, row, labels, update, X, table, gaps):
    yield "{}, {} and {}: the squares".format(*row)
    yield f"at position {np.argmin(row)}"
    yield "{} points by {} centroids by {} coordinates".format(*gaps.shape)
    assert np.allclose(table, run.table(1).distances ** 2) and row == table[1].tolist()
    assert np.array_equal((gaps**2).sum(axis=2), table)
    assert np.array_equal(labels, run.table(1).labels)
    assert np.array_equal(update(X, labels, 3), run.steps[4].centroids)


def check_by_hand(points, run, marked, corrected, on_a_line, line, inertia, other, stranded, problems):
    first, second, third = run.table(1).distances[1]
    yield from (f"5^2}} = {first:.0f}$", rf"\approx {second:.2f}$ and", rf"\approx {third:.2f}$. It joins")
    yield "five, $({:g}, {:g})$".format(*run.steps[4].centroids[1])
    yield "C1, to $({:g}, {:g})$".format(*run.steps[4].centroids[2])
    assert run.table(1).labels.tolist() == [0, 2, 1, 1, 1, 1, 2, 1]
    yield "is {:.0f} to centroid 0, and {:.0f} to its own".format(*run.table(2).distances[7] ** 2)
    yield "end at {:g} and {:g}".format(*line.centroids.ravel())
    yield f"about {inertia:.2f}"
    yield f"inertia of {other.inertia:.1f}"
    assert [[list(points)[row] for row in run.steps[step].changed] for step in (5, 8, 11)] == [["C2"], ["B1"], []]
    assert marked.iteration == 3
    assert corrected.ok and on_a_line.ok
    assert other.inertia > 3 * run.inertia
    assert 2 not in stranded.steps[4].labels
    assert problems.key()["iterations"].between(3, 5).all()
    assert kv.check(problems[101], inertia=problems.key()["inertia"].iloc[0])


def check_starts_and_stops(
    first, second, best, spread_out, starts, noise, start, patient, hasty, few, model, needed, good, bad
):
    yield f"inertia of {first.inertia:.0f}. The second ends at {second.inertia:,.0f}"
    yield f"lowest inertia, {best.inertia:.0f}"
    yield f"{50 * starts.success_rates['random']:.0f} random starts, and all 50"
    yield f"{starts.success_rates['random']:.0%} of the time"
    yield f"after {hasty.n_iter} iterations, with an inertia {hasty.inertia / patient.inertia - 1:.0%} above"
    yield f"the full {patient.n_iter}"
    yield f"after {few.n_iter} iterations, {few.inertia / patient.inertia - 1:.0%} above"
    yield f"{bad.inertia:g} instead of {good.inertia:g}"
    assert second.converged and f"{first.inertia:.1f}" in second.steps[-1].caption
    assert f"{first.inertia:.1f}" in str(second)
    assert sum(np.isclose(run.inertia, best.inertia) for run in best.restarts) == 3
    assert (spread_out.steps[1].centroids[0] < (-3, 0)).all()
    assert (starts.success_rates["k-means++"], needed) == (1, 16)
    assert kv.kmeans(noise, init=start, tol=model.tol).inertia == patient.inertia
    assert np.array_equal(model.labels_, second.labels)


def check_choosing_k(choice, score, six, nested, noise, seven, blurred, small):
    fourth, fifth = 1 - choice.inertias[3:5] / choice.inertias[2:4]
    yield f"by {fourth:.0%}, and the fifth by {fifth:.0%}"
    yield f"scores {score.values.min():.2f}"
    yield f"the mean is {score:.2f}"
    yield f"falls to {six:.2f}"
    yield f"marked at {nested.elbow}, and the silhouette is highest at {nested.best_silhouette}"
    yield re.search(r"a weaker bend at k = \d+", repr(nested))[0].replace("k = ", "")
    yield f"between {np.nanmin(noise.silhouettes):.2f} and {np.nanmax(noise.silhouettes):.2f}"
    yield rf"6.5 \approx {small.values[2]:.2f}"
    assert noise.elbow is None
    assert (seven.elbow, seven.best_silhouette) == (7, 7)
    assert [(found.elbow, found.best_silhouette) for found in blurred.values()] == [(4, 4), (4, 2), (None, 2)]


def check_other_scores(scores, kmeans_choice, mixture_choice, stretched, class_scores):
    assert scores["k"].tolist() == list(range(1, 11))
    assert kmeans_choice.elbow is None
    yield f"The BIC is lowest at {mixture_choice.best_bic}"
    classes = np.digitize(stretched @ [-np.sin(0.4), np.cos(0.4)], [-1.1, 1.1])
    assert kmeans_choice[3].compare_classes(classes).adjusted_rand_index < 0.5
    assert mixture_choice[3].compare_classes(classes).adjusted_rand_index == 1
    assert all(result.purity == 1 for result in class_scores.values())
    yield "it is 1 for $k$ = {}, {} and {}".format(*class_scores)
    yield f"from {class_scores[2].adjusted_rand_index:.2f} to {class_scores[4].adjusted_rand_index:.2f}"


def check_crescents(single, dense):
    assert np.bincount(single.labels).tolist() == [150, 150]
    assert single.compare_classes(dense.labels).adjusted_rand_index == 1
    yield "Neither method has centroids"


def check_failures(best, bands, diamonds, moons, uneven, groups, right, cut, rings, by_radius, fits, drowned):
    from sklearn.metrics import adjusted_rand_score as likeness

    shown = {"raw-vs-standardized": bands, "medians": diamonds, "moons": moons, "unequal-sizes": uneven}
    for demo, asked_about in shown.items():
        assert np.array_equal(kv.demos[demo].run()._entries[0].context.dataset.points, asked_about)
    upper, outer = bands[:, 1] > 3.5, np.linalg.norm(rings, axis=1) > 3.5
    assert likeness(upper, best(bands, 2).labels) < 0.1
    assert likeness(upper, best(bands, 2, standardize=True).labels) == 1
    mean, median = re.findall(r"\(\d+, \d+\)", kv.demos["medians"].run().steps[-1].caption)
    yield f"moves to ${mean}$, outside the group. The median stays at ${median}$"
    assert [len(group) for group in groups] == [240, 30, 30] and right > cut.inertia
    assert (cut.centroids[:, 0] < 3).sum() == 2
    assert likeness(outer, by_radius.labels) == 1
    yield "{}, {} and {}.".format(*(fit.k for fit in fits.values()))
    assert np.bincount(fits["eps = 0.8"].labels).tolist() == [150, 150]
    clean, some, many = drowned.values()
    assert 0.3 < likeness(clean, some) < 0.6 and likeness(clean, many) < 0.1


def check_categories(groupings):
    assert groupings[0] != groupings[1]
    yield "a code is not a quantity"


def check_segments(customers, choice, rows, unscaled):
    assert choice.elbow == choice.best_silhouette == 3
    assert customers.var()["Credit amount"] / customers.var().sum() > 0.9999
    young, middle, old = choice[3].summary().sort_values("Age").itertuples()
    yield f"({young.size} customers, about {young.Age:.0f} years old)"
    yield f"({old.size}, about {old.Age:.0f}), and large, long loans ({middle.size})"
    assert middle.Duration > 2 * max(young.Duration, old.Duration)
    yield f"row {rows['distance'].idxmax()} comes first"
    assert all(customers[name].min() <= rows.loc[300, name] <= customers[name].max() for name in customers)
    assert unscaled.summary()["Age"].between(36, 39).all()


def check_known_classes(kinds, iris_scores, wine, raw_scores, scaled_scores, petal_scores, mixture_scores):
    contingency = iris_scores.contingency
    yield f"votes for {kinds.best_silhouette}"
    yield f"The elbow is at {kinds.elbow} as well"
    assert re.search("weaker bends? at k = 3", repr(kinds))
    yield f"{contingency.max(axis=1).sum()} of the 150"
    assert contingency["setosa"].max() == contingency.loc[contingency["setosa"].idxmax()].sum() == 50
    yield f"That share, {iris_scores.purity:.2f}"
    yield f"from {raw_scores.purity:.0%} to {scaled_scores.purity:.0%}"
    yield f"holds {wine.data.var()['proline'] / wine.data.var().sum():.1%} of the variance"
    yield f"{petal_scores.purity:.0%} against {iris_scores.purity:.0%}"
    yield f"from {iris_scores.adjusted_rand_index:.2f} to {mixture_scores.adjusted_rand_index:.2f}"


def check_images(In, Out, load_digits):
    (colors,) = (shown for cell, shown in Out.items() if "flower.jpg" in In[cell])
    shapes = eval(next(cell for cell in In if "load_digits()" in cell).removesuffix(".plot()"))
    assert (colors.steps[1].centroids[:, 0] < 70).all() and colors.centroids[:, 0].max() > 200
    assert len(np.unique(colors.image().reshape(-1, 3), axis=0)) == 8
    counts = np.array([np.bincount(load_digits().target[shapes.labels == j], minlength=10) for j in range(10)])
    assert (counts.max(axis=1) > 0.75 * counts.sum(axis=1)).sum() > 5
    yield "{} ones and {} eights".format(*counts[counts[:, 8].argmax(), [1, 8]])


def check_medoids_and_memberships(houses, mean, medoid, shared, thirds):
    moved = [*houses[:-1], 1000]
    yield f"mean is at {mean.centroids.item():g}, beyond"
    yield f"the house at {medoid.centroids.item():g}"
    yield f"follows it to {kv.kmeans(moved, 1).centroids.item():g}"
    assert kv.kmedoids(moved, 1).centroids == medoid.centroids
    yield "{:.0%} to {:.0%}".format(*shared.steps[2].memberships[2])
    largest = [kv.fuzzy_cmeans(kv.datasets.blobs(), 4, m).memberships.max(axis=1).mean() for m in (1.01, 2, 10)]
    assert largest[0] > 0.99 > largest[1] > 1 / 3 > largest[2]
    assert np.allclose(thirds, [2 / 3, 1 / 6, 1 / 6])


def check_mixtures(long, mixture, cut, uneven, kinds):
    from sklearn.metrics import adjusted_rand_score as likeness

    truth = np.digitize(long @ [-np.sin(0.4), np.cos(0.4)], [-1.1, 1.1])
    assert likeness(truth, mixture.labels) == 1 and np.bincount(truth).tolist() == [100] * 3
    assert np.array_equal(cut.steps[1].centroids, mixture.steps[1].centroids)
    assert all(likeness(truth, run.labels) < 0.5 for run in (cut, kinds["spherical"], kinds["diagonal"]))
    assert np.array_equal(kv.gaussian_mixture(long, 3, 1e-6, random_state=15).labels, cut.labels)
    yield "{2}, {1} and {0} points".format(*np.sort(np.bincount(uneven.labels)))
    yield "weights of {2:.1f}, {1:.1f} and {0:.1f}".format(*np.sort(uneven.steps[-1].weights))


def check_batches(many, batched):
    full = kv.kmeans(many, init=batched.steps[1].centroids)
    yield f"ends {batched.inertia / full.inertia - 1:.0%} above"
    yield f"after {batched.n_iter} batches"
    yield f"takes {full.n_iter} passes"
    assert batched.n_iter * 100 < len(many) / 2
    updates = [step for step in batched.steps if step.phase == "update"]
    strides = np.linalg.norm(np.diff([step.centroids for step in updates], axis=0), axis=(1, 2))
    assert strides[-5:].max() < strides[:3].min()
    assert (np.diff([step.objective for step in updates]) > 0).any()


def check_publishing(run, output, frames, overlay, subtitles):
    import PIL.Image

    suffixes = {file.suffix for file in output.iterdir()}
    assert suffixes == {".gif", ".html", ".mp4", ".pdf", ".png", ".pptx", ".svg", ".txt", ".vtt"}
    with PIL.Image.open(overlay) as image:
        assert image.getpixel((0, 0))[3] == 0
    assert re.findall(r"--> ([\d:.]+)", subtitles.read_text("utf-8"))[-1] == "00:00:12.000"
    assert len(frames) == 12 * frames.fps
    assert [step.iteration for step in run.steps[4:9]] == [1, 2, 2, 2, 3]
    yield "only the second iteration"


def check_hierarchies(single, complete, average, cut, bisected, plain):
    yield "heights are {:g}, {:g}, {:g} and {:g}".format(*single.linkage_matrix[:, 2])
    assert single.labels.tolist() == [0, 0, 0, 0, 1] and complete.labels.tolist() == [0, 0, 0, 1, 1]
    assert np.array_equal(single.linkage_matrix[:2, :2], complete.linkage_matrix[:2, :2])
    yield f"The distance is {complete.table(3).distances[0, 1]:g}"
    yield f"instead, at height {complete.linkage_matrix[2, 2]:g}"
    yield "They are {:g}, {:g}, {:g} and {:.2f}".format(*average.linkage_matrix[:, 2])
    yield f"There are {cut.k} clusters"
    yield f"{bisected.inertia:.0f} against {plain.inertia:.0f}"
    first_split = next(step for step in bisected.steps if step.phase == "split")
    assert any(np.bincount(first_split.labels[plain.labels == j], minlength=2).min() > 10 for j in range(4))


def check_chaining():
    points = kv.demos["chaining"].run()._entries[0].context.dataset.points
    single, complete = (kv.agglomerative(points, 2, linkage=linkage).labels for linkage in ("single", "complete"))
    left, right = points[:, 0] < -3, points[:, 0] > 3
    assert np.median(single[left]) == np.median(single[right])
    assert set(complete[left]).isdisjoint(complete[right])
    yield "Complete linkage. Single linkage merges along the line"


def check_densities(small, strict, dense):
    numbers = np.array([1, 2, 3, 4, 7, 10, 11, 12])
    yield "core points are {}, {} and {}. Only {} is".format(*numbers[small.core_mask], *numbers[small.noise_mask])
    assert (~small.core_mask & ~small.noise_mask).sum() == 4 and (strict.labels == -1).all()
    yield f"{dense.k} clusters and {dense.noise_mask.sum()} noise points"
    assert np.bincount(dense.labels[:-3]).tolist() == [80, 80]
    points = kv.demos["two-densities"].run()._entries[0].context.dataset.points
    classes = np.where(np.arange(len(points)) < 200, points[:, 1] > 0, 2)
    for eps in np.arange(0.2, 3, 0.1):
        labels = kv.dbscan(points, eps).labels
        majority_labels = {np.bincount(labels[classes == j] + 1).argmax() - 1 for j in range(3)}
        assert len(majority_labels - {-1}) < 3, eps


def check_distance_matrix(distances, words, medoid_words):
    def compute_edit_distance(first, second):
        if not first or not second:
            return len(first + second)
        return min(
            compute_edit_distance(first[1:], second) + 1,
            compute_edit_distance(first, second[1:]) + 1,
            compute_edit_distance(first[1:], second[1:]) + (first[0] != second[0]),
        )

    names = np.array(list(distances))
    for index, (name, row) in enumerate(distances.items()):
        assert row == [compute_edit_distance(name, other) for other in names[:index]]
    for cluster in range(2):
        yield "is {}, {} and {}".format(*names[words.labels == cluster])
    yield "The medoids are {} and {}".format(*medoid_words)


FINDINGS = [
    [check_watch, check_explanations],
    [check_by_hand, check_numpy, check_tracing],
    [check_starts_and_stops],
    [check_choosing_k, check_other_scores],
    [check_failures, check_crescents, check_categories],
    [check_segments, check_known_classes, check_images],
    [check_medoids_and_memberships, check_mixtures, check_batches],
    [check_publishing],
    [check_hierarchies, check_chaining, check_densities, check_distance_matrix],
]


def build_check_cell(findings):
    """Under other names, so that none hides a variable of the lesson."""
    code = "".join(inspect.getsource(each).replace(each.__name__, f"_{each.__name__}", 1) for each in findings)
    calls = ", ".join(f"*_{each.__name__}{inspect.signature(each)}" for each in findings)
    return nbformat.v4.new_code_cell(f"import json, re\nimport numpy as np\n{code}\nprint(json.dumps([{calls}]))")


def get_prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_storable(notebook):
    nbformat.validate(notebook)
    assert len(nbformat.writes(notebook).encode()) < MAX_BYTES
    assert notebook.metadata == refresh.METADATA
    assert not any("execution" in cell.metadata for cell in notebook.cells)
    for output in get_outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = output.get("data", {})
        assert set(data) <= {"image/png", "text/html", "text/plain"}
        text = output.get("text", "") + data.get("text/plain", "") + data.get("text/html", "")
        if refresh.PLAYER in text:
            assert "image/png" in data and "<img " in text, "where scripts are stripped, a still must show"
            text = PLAYER_PARTS.sub("", text)
        if "image/png" in data:
            assert Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).mode == "P"
        assert not re.search(r"<script|(?<![\w<])/\w+/|[A-Z]:\\| at 0x|<Figure", refresh.INLINE_PICTURE.sub("", text))


def count_pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


def execute_lesson(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(build_check_cell(FINDINGS[refresh.LESSONS.index(path)]))
    refresh.execute_notebook(notebook)
    return notebook


@pytest.fixture(scope="module")
def running(request):
    """The lessons that were asked for, two kernels at a time."""
    selected = [item for item in request.session.items if item.name.startswith("test_a_lesson_runs")]
    with ThreadPoolExecutor(2) as pool:
        yield {path: pool.submit(execute_lesson, path) for path in (item.callspec.params["path"] for item in selected)}
        pool.shutdown(cancel_futures=True)


@each_lesson
def test_a_lesson_runs_and_its_text_is_true(path, running):
    notebook = running[path].result()
    phrases = json.loads("".join(output.text for output in notebook.cells.pop().outputs))
    assert [phrase for phrase in phrases if phrase not in get_prose(notebook)] == []
    assert not any("Warning" in output.get("text", "") for output in get_outputs(notebook))

    refresh.compact_notebook(notebook)
    assert_storable(notebook)
    assert count_pictures(notebook) >= 4


@each_lesson
def test_a_stored_lesson_is_small_and_clean(path):
    assert_storable(nbformat.read(path, as_version=4))


@each_lesson
def test_a_stored_lesson_shows_one_whole_run(path):
    notebook = nbformat.read(path, as_version=4)
    if not get_outputs(notebook):
        pytest.skip("no outputs are stored: run notebooks/refresh.py")
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert count_pictures(notebook) >= 4


@pytest.mark.parametrize(
    "path", [path for path in refresh.LESSONS if "authors" not in path.name], ids=lambda path: path.stem
)
def test_a_lesson_asks_before_it_tells_and_fits_its_time(path):
    lesson = get_prose(nbformat.read(path, as_version=4)).split("\n## Exercises")[0]
    for section in lesson.split("\n## ")[1:]:
        assert len(QUESTION.findall(section)) == section.count("<details>")
        heading = section.splitlines()[0]
        assert heading.endswith("?") or heading == "From pencil to numpy"
    assert not re.search("[√²ⁿμ≈]", lesson), "typeset the maths"

    allowed = re.search(rf"\({path.name}\).*\| (\d+) \|", (LESSON_DIRECTORY / "README.md").read_text("utf-8"))[1]
    assert len(lesson.split()) / WORDS_A_MINUTE + MINUTES_A_QUESTION * len(QUESTION.findall(lesson)) <= int(allowed)


def test_only_the_answer_to_a_prediction_is_folded():
    markdown, code = nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell
    cells = [code(), markdown("> **Ask, then run.**"), code(), code(), markdown("> **Run, then ask.**"), code()]
    cells[0].metadata = {"collapsed": True}
    notebook = nbformat.v4.new_notebook(cells=cells)
    refresh.compact_notebook(notebook)
    assert [index for index, cell in enumerate(notebook.cells) if cell.metadata] == [2, 3]


@pytest.mark.browser
def test_a_stored_player_steps_without_a_kernel(browser):
    shown = get_outputs(nbformat.read(refresh.LESSONS[0], as_version=4))
    players = [html for output in shown if refresh.PLAYER in (html := output.get("data", {}).get("text/html", ""))]
    # A run counts its steps from 0, and a demo from 1.
    for player, expected_position in zip(players, ["2 of", "Step 1 of", "Step 1 of", "2 of"], strict=True):
        with open_loopback_page(browser, 1000, 800) as page:
            page.set_content(player)
            page.locator("#forward").click()
            page.locator("#position", has_text=expected_position).wait_for()
            assert page.errors == page.strayed == []


def test_links_lead_to_files_and_the_readme_lists_every_lesson():
    def find_links(path):
        text = get_prose(nbformat.read(path, as_version=4)) if path.suffix == ".ipynb" else path.read_text("utf-8")
        return re.findall(r"\]\((?!https:)([\w./-]+)\)", text)

    assert [link for link in find_links(LESSON_DIRECTORY / "README.md") if link.endswith(".ipynb")] == [
        path.name for path in refresh.LESSONS
    ]
    assert [
        link for path in refresh.LESSONS for link in find_links(path) if not (LESSON_DIRECTORY / link).is_file()
    ] == []


def test_a_stored_still_keeps_flat_colours_exact():
    png = io.BytesIO()
    kv.kmeans(kv.datasets.blobs(), k=4).storyboard(size=(960, 720)).savefig(png, format="png")
    shown = nbformat.v4.new_output("display_data", {"image/png": base64.b64encode(png.getvalue()).decode()})
    refresh.compact_notebook(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[shown])]))

    before = np.asarray(Image.open(png).convert("RGB"))
    after = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown.data["image/png"]))).convert("RGB"))
    assert (before == after).all(axis=2).mean() > 0.85


def test_a_stored_widget_is_one_still_with_its_alt_text():
    widget = kv.kmeans(kv.datasets.blobs(30), k=2).widget()
    with patch("IPython.display.display") as display:
        widget._ipython_display_()
    widget.close()
    shown = [
        nbformat.v4.new_output("display_data", call.args[0], metadata=call.kwargs["metadata"])
        for call in display.call_args_list
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=shown)])
    refresh.compact_notebook(notebook)

    (still,) = get_outputs(notebook)
    assert list(still.data) == ["image/png"]
    assert still.metadata["image/png"]["alt"]


def test_a_progress_bar_is_not_stored():
    bar = ["\rDrawing:  95%", "\r             \r"]
    cells = [
        nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("stream", text=text) for text in pieces])
        for pieces in (bar, ["before\n", *bar, "after\n"])
    ]
    notebook = nbformat.v4.new_notebook(cells=cells)
    refresh.compact_notebook(notebook)
    assert [output.text for output in get_outputs(notebook)] == ["before\nafter\n"]
