import inspect
import re
import shlex
from pathlib import Path

import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

import kmeans_viz as kv
from kmeans_viz import cli, limits
from kmeans_viz.algorithms.initialization import INIT_METHODS
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.clustering import ALGORITHMS
from kmeans_viz.data.generated import GENERATORS
from kmeans_viz.export.formats import ANIMATION_SUFFIXES
from kmeans_viz.options import LAYERS, PANELS, OptionKeywords

ROOT = Path(__file__).parents[1]
MANUAL = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
TESTED_ELSEWHERE = ("latex", "html", "markdown", "toml", "po")  # by the tests of embedding and of languages
FENCED = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1$", re.S | re.M)


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def get_code_blocks(page, language):
    return [code for _, kind, code in FENCED.findall(read_page(page)) if kind == language]


def get_commands(page):
    parts = [part.strip() for code in get_code_blocks(page, "sh") for part in re.split(r"\n|&&", code)]
    return [part for part in parts if part.startswith("kmeans-viz")]


def find_unmentioned(names, page="docs/reference.md"):
    """The names that the page never sets as code."""
    code = " ".join(re.findall(r"`([^`]+)`", FENCED.sub("", read_page(page))))
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)]


def get_public_members(result):
    return [name for name in dir(result) if not name.startswith("_") and not hasattr(float, name)]


def get_anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read_page(path)), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A working directory that holds the manual's customers.csv and photo.jpg."""
    with get_sample_data("grace_hopper.jpg") as photograph:
        Image.open(photograph).reduce(8).save(tmp_path / "photo.jpg")
    customers = kv.datasets.customers(n=60).set_axis(["age", "income", "score"], axis="columns")
    customers.to_csv(tmp_path / "customers.csv", index_label="id")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in MANUAL if get_code_blocks(page, "python")])
def test_python_examples_run_and_print_what_the_page_shows(page, directory, capsys):
    exec(compile("".join(get_code_blocks(page, "python")), f"<examples in {page}>", "exec"), {})
    assert capsys.readouterr().out.split() == "".join(get_code_blocks(page, "text")).split()


@pytest.mark.parametrize("command", [command for page in MANUAL for command in get_commands(page)])
def test_commands_run_and_write_files(command, directory):
    assert cli.main(shlex.split(command, comments=True)[1:]) == 0
    assert len(list(directory.iterdir())) > 2


@pytest.mark.parametrize("page", MANUAL)
def test_no_example_escapes_the_tests_by_its_language(page):
    assert {kind for _, kind, _ in FENCED.findall(read_page(page))} <= {"python", "sh", "text", *TESTED_ELSEWHERE}


@pytest.mark.parametrize("page", [*MANUAL, "CHANGELOG.md", "gallery/README.md"])
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", read_page(page))):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in get_anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page_and_the_test_command_that_ci_runs():
    assert [page for page in MANUAL[1:] if f"]({page})" not in read_page("README.md")] == []
    install, test = 'pip install -e ".[dev]"', "pytest -n auto --dist loadfile"
    assert f"{install} && {test}\n" in get_code_blocks("README.md", "sh")
    assert install in read_page(".ci/run").replace(" -q", "")
    assert test in read_page(".ci/run")


def test_the_changelog_opens_with_this_version():
    assert re.findall(r"^## (\S+)", read_page("CHANGELOG.md"), re.M)[0] == kv.__version__


def test_the_reference_names_everything_public(eight_points):
    points = kv.datasets.blobs(n=20)
    results = [
        eight_points,
        eight_points.silhouette(),
        kv.check(eight_points, labels=[eight_points.labels]),
        kv.class_set([1]),
        kv.choose_k(points, [1, 2]),
        kv.compare(eight_points),
        kv.compare_starts(points, 2, n_init=2),
    ]
    members = {name for result in results for name in get_public_members(result)} - {"context", *dir(dict)}
    assert not find_unmentioned([*kv.__all__, *kv.datasets.__all__, *members])
    assert not find_unmentioned([*OptionKeywords.__annotations__, *PANELS, *LAYERS])


def test_the_reference_gives_every_argument():
    functions = [
        *ALGORITHMS.values(),
        kv.choose_k,
        kv.compare,
        kv.playground,
        kv.check,
        kv.replay,
        kv.class_set,
        kv.style,
        kv.datasets.blobs,
    ]
    functions += [method for name, method in inspect.getmembers(kv.Run, inspect.isfunction) if name[0] != "_"]
    assert not find_unmentioned(
        {name for function in functions for name in inspect.signature(function).parameters} - {"self", "keywords"}
    )


def test_the_reference_gives_the_real_defaults():
    reference = read_page("docs/reference.md")
    for name, argument in list(inspect.signature(kv.kmeans).parameters.items())[1:]:
        assert f"| `{name}` | `{argument.default!r}` |".replace("'", '"') in reference
    for generated in GENERATORS.values():
        assert f"| `{generated.generate.__name__}` | {generated.k} |" in reference


def test_the_reference_names_every_option_of_the_command(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--help"])
    options = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out))
    assert {"-k", "--seed", "--cluster-names"} <= options
    assert not find_unmentioned(options)


def test_the_pages_list_every_start_distance_format_demo_and_limit():
    assert not find_unmentioned(INIT_METHODS, "docs/steps.md")
    assert not find_unmentioned(METRICS, "docs/teaching.md")
    assert not find_unmentioned(ANIMATION_SUFFIXES, "docs/publishing.md")
    for name, demo in kv.demos.items():
        assert f"| `{name}` | {demo.title} |" in read_page("docs/teaching.md")

    stated = read_page("docs/your-data.md").partition("## Limits")[2].replace(" MB", "e6").replace(",", "")
    figures = sorted(map(float, re.findall(r"\d+(?:e-?\d+)?", stated)))
    assert figures == sorted(value for name, value in vars(limits).items() if name.isupper())
