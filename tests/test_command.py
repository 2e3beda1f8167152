import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import kmeans_viz as kv
from kmeans_viz import progress
from kmeans_viz.cli import main

EXERCISE = "name,x,y\nA1,2,10\nA2,2,5\nA3,8,4\nB1,5,8\nB2,7,5\nB3,6,4\nC1,1,2\nC2,4,9\n"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "points.csv").write_text(EXERCISE)
    return tmp_path


def test_no_arguments_writes_a_gif(directory):
    process = subprocess.run([sys.executable, "-m", "kmeans_viz"], capture_output=True, text=True, check=True)
    assert f"Wrote kmeans.gif ({(directory / 'kmeans.gif').stat().st_size / 1e3:.0f} kB)" in process.stdout
    with Image.open("kmeans.gif") as image:
        assert image.n_frames > 100


@pytest.mark.parametrize("start", ["--start-rows A1 B1 C1", "--start-rows 0 3 6", "--start-at 2,10 (5,8) -0,2"])
def test_a_file_a_start_and_several_outputs(directory, capsys, start):
    assert main(f"points.csv {start} --steps 2..3 --size 400x300 --theme dark -o out.csv -o s{{step}}.png".split()) == 0
    printed = capsys.readouterr().out
    assert "The inertia is 14.333333" in printed
    assert "Wrote 2 files, s02.png to s03.png" in printed
    assert (directory / "out.csv").read_text("utf-8-sig").splitlines()[1].startswith("A1,2,10,0,")
    with Image.open("s03.png") as image:
        assert image.size == (400, 300)
        assert max(image.convert("RGB").getpixel((0, 0))) < 40


def test_the_file_may_follow_a_list_of_columns(capsys):
    assert main(["-o", "out.csv", "--columns", "x", "points.csv"]) == 0
    assert "8 points, 1 column" in capsys.readouterr().out


def test_a_range_of_k(directory, capsys):
    assert main(["--dataset", "blobs", "-n", "120", "-k", "1..7", "-o", "elbow.png"]) == 0
    assert "elbow" in capsys.readouterr().out.lower().replace("elbow.png", "")
    assert (directory / "elbow.png").exists()


def test_the_mall_customers(shared_data, capsys):
    columns = ["Annual Income (k$)", "Spending Score (1-100)"]
    path = str(shared_data / "Mall_Customers.csv")
    assert main([path, "-k", "5", "--columns", *columns, "--n-init", "20", "-o", "mall.png"]) == 0
    assert "44448.455" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-k 0", "k must be"),
        ("-k 2.5", "whole number"),
        ("-k 1..5 -o fine.png -o labels.csv", "one k"),
        ("--frobnicate", "--frobnicate"),
        ("--init best", "k-means++"),
        ("--size big", "960x540"),
        ("--cluster-names a b -o fine.csv", "each of the 4 clusters"),
        ("missing.csv", "missing.csv"),
        ("~no-such-user/x.csv", "no file"),
        ("points.csv --columns z", "'x'"),
        ("points.csv --dataset rings", "cannot go with a file"),
        ("points.csv -o points.csv", "input file"),
        ("-o fine.gif -o nowhere/x.gif", "does not exist"),
        ("-o ~no-such-user/x.png", "does not exist"),
        ("-o x.bmp", "'.bmp'"),
        ("--algorithm optics", "gaussian_mixture"),
        ("--metric precomputed", "--algorithm agglomerative, dbscan, kmedoids"),
        ("--m 3", "--m cannot go with --algorithm kmeans."),
        ("--algorithm fuzzy-cmeans --batch-size 9", "--batch-size cannot go with --algorithm fuzzy_cmeans."),
        ("--algorithm gaussian_mixture --metric cosine", "--metric cannot go with"),
        ("--algorithm gaussian_mixture --covariance round", "'spherical'"),
        ("--classes x -k 2..5", "range of k"),
        ("points.csv --view x", "two or three column names"),
        ("points.csv --view x z", "no column 'z'"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(directory, capsys, arguments, cause):
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in directory.iterdir()] == ["points.csv"]
    assert (directory / "points.csv").read_text() == EXERCISE


def test_control_characters_in_names_are_escaped(directory, capsys):
    (directory / "odd.csv").write_text("a\x1b[2J,b\n1,2\n3,5\n4,4\n")
    assert main(["odd.csv", "-k", "2", "-o", "out.csv"]) == 0
    assert "\x1b" not in capsys.readouterr().out


def test_long_work_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    assert main(["--steps", "0..1"]) == 0
    shown = capsys.readouterr().err
    assert "Clustering" in shown and "Drawing" in shown


def test_help_has_examples(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "examples:" in capsys.readouterr().out


def test_display_options_apply_to_picture_and_report(directory, capsys):
    options = "--point B2 --xlim -1,12 --language de --objective WCSS --first-cluster 1 --colors teal --text-size 1.1"
    assert main(f"points.csv --start-rows A1 B1 C1 --steps 3 {options} -o x.svg".split()) == 0
    assert "WCSS beträgt 14,333333" in capsys.readouterr().out
    assert all(part in (directory / "x.svg").read_text("utf-8") for part in ("3,61", "#008080", "Zentrum 2"))


def test_a_duration_and_an_early_stop(capsys):
    assert main(["--duration", "2", "--size", "320x240", "--max-switches", "10", "-o", "x.gif"]) == 0
    assert "The max_switches setting stopped the run" in capsys.readouterr().out
    with Image.open("x.gif") as image:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(image)) == 2000


def test_a_playground_page(directory, capsys):
    assert main(["points.csv", "--playground", "--runtime", "python", "--title", "Week 3"]) == 0
    assert "<title>Week 3</title>" in (directory / "playground.html").read_text("utf-8")
    assert main(["--playground", "--algorithm", "fuzzy-cmeans", "-o", "fuzzy.html"]) == 0
    expected = kv.playground(kv.datasets.blobs(), 4, algorithm="fuzzy_cmeans").save("expected.html")
    assert (directory / "fuzzy.html").read_bytes() == expected.read_bytes()
    for arguments, cause in [("--playground --n-init 3", "--n-init cannot"), ("--runtime x", "needs --playground")]:
        assert main(arguments.split()) == 2
        assert cause in capsys.readouterr().err
    assert main(["--playground", "-o", "x.gif"]) == 2


@pytest.mark.parametrize(
    ("arguments", "name", "own"),
    [
        ("fuzzy-cmeans --m 3", "fuzzy_cmeans", {"m": 3}),
        ("gaussian_mixture --covariance spherical", "gaussian_mixture", {"covariance": "spherical"}),
        ("gaussian-mixture --covariance 0.5", "gaussian_mixture", {"covariance": 0.5}),
        ("kmedoids --metric manhattan", "kmedoids", {"metric": "manhattan"}),
        ("minibatch-kmeans --batch-size 3", "minibatch_kmeans", {"batch_size": 3}),
    ],
)
def test_each_algorithm_gets_its_own_options(capsys, arguments, name, own):
    assert main(f"points.csv --algorithm {arguments} -o out.csv".split()) == 0
    printed, function = capsys.readouterr().out, getattr(kv, name)
    assert repr(function("points.csv", 3, **own)) in printed
    assert repr(function("points.csv", 3)) not in printed


def test_a_view_by_names_or_from_a_file(directory):
    (directory / "wide.csv").write_text("age,pay,debt\n20,5,1.5\n31,,2\n25,9,7\n60,4,3\n52,8,2.5\n")
    (directory / "map.csv").write_text("across,up\n0.5,1.5\n,\n3.5,1\n2.5,7\n9,4.5\n")
    for view, text in [("debt age", "leaves out “pay”"), ("age pay debt", ">pay<"), ("map.csv", "across")]:
        assert main(f"-k 2 --steps -1 -o x.svg --view {view} wide.csv".split()) == 0
        assert text in (directory / "x.svg").read_text("utf-8")


def test_a_photograph(directory, capsys):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)).save("photo.jpg")
    assert main(["photo.jpg", "-k", "8", "--steps", "-1"]) == 0
    assert repr(kv.kmeans("photo.jpg", 8)) in capsys.readouterr().out
    with Image.open("kmeans.gif") as image:
        assert image.size == (960, 540)
