"""Nothing that was read is saved over, whichever result does the saving."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kmeans_viz as kv
from kmeans_viz.cli import main

OTHER_PHOTOGRAPH = np.random.default_rng(1).integers(0, 256, (2, 3, 3), np.uint8)
SAVES = {
    "run": lambda file: kv.kmeans(file, 2).save(file),
    "numbered": lambda file: kv.kmeans(file, 2, max_iter=1).save("photo-{step}.png"),
    "opened": lambda file: kv.kmeans(Image.open(file), 2).save(file),
    "choose_k": lambda file: kv.choose_k(file, [2, 3]).save(file),
    "compare": lambda file: kv.compare(kv.kmeans(file, 2), kv.kmeans(file, 3)).save(file),
    "compare_second": lambda file: kv.compare(kv.kmeans(OTHER_PHOTOGRAPH, 2), kv.kmeans(file, 2)).save(file),
    "compare_numbered": lambda file: kv.compare(
        kv.kmeans(OTHER_PHOTOGRAPH, 2, max_iter=1), kv.kmeans(file, 2, max_iter=1)
    ).save("photo-{step}.png", steps=[1]),
    "compare_data": lambda file: kv.compare(kv.kmeans(OTHER_PHOTOGRAPH, 2), [0, 1] * 24, data=file).save(file),
    "compare_starts": lambda file: kv.compare_starts(file, 2).save(file),
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_photograph(save):
    file = Path("photo-1.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)).save(file)
    before = file.read_bytes()
    with pytest.raises(kv.InputError, match="it is the input file"):
        save(file)
    assert file.read_bytes() == before


def test_the_file_of_a_view(capsys):
    np.savetxt("map.csv", np.random.default_rng(0).random((20, 2)), delimiter=",")
    before = Path("map.csv").read_bytes()
    assert main(["-n", "20", "--view", "map.csv", "-o", "map.csv"]) == 2
    assert "it is the input file" in capsys.readouterr().err and Path("map.csv").read_bytes() == before


def test_unused_data_file_of_comparison_is_not_overwritten():
    Image.fromarray(OTHER_PHOTOGRAPH).save("photo.png")
    with pytest.warns(UserWarning, match="every clustering is a Run"):
        comparison = kv.compare(kv.kmeans([0, 1, 5], 2), data="photo.png")
    with pytest.raises(kv.InputError, match="it is the input file"):
        comparison.save("photo.png")


def test_command_does_not_overwrite_style_file(capsys):
    Path("style.html").write_text('theme = "dark"')
    assert main(["-n", "20", "--style", "style.html", "-o", "style.html"]) == 2
    assert "it is the input file" in capsys.readouterr().err


def test_traced_run_does_not_overwrite_file_whose_points_it_converted():
    def cluster_after_scaling(X):
        X /= 2
        centroids = X[:2]
        labels = np.abs(X - centroids.T).argmin(axis=1)
        return centroids, labels

    Image.fromarray(OTHER_PHOTOGRAPH).save("photo.png")
    np.savetxt("points.txt", [1.5, 2, 7, 9])
    runs = {
        "photo.png": kv.replay_history("photo.png", [[[0, 0, 0], [99, 99, 99]]] * 2),
        "points.txt": kv.trace_function(cluster_after_scaling, "points.txt"),
    }
    for file, run in runs.items():
        with pytest.raises(kv.InputError, match="it is the input file"):
            run.save(file)
