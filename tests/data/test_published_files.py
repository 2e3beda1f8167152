"""Real teaching files give their known answers. Skipped where the files are absent."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.cluster import KMeans
from support.data import load_dataset

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the published files are not here")


@pytest.mark.parametrize(
    ("name", "columns", "standardize", "inertia", "sizes"),
    [
        ("Mall_Customers.csv", ["annual income (k$)", "4"], False, 44448.455448, [22, 23, 35, 39, 81]),
        ("faithful.csv", None, False, 8901.768721, [100, 172]),
        ("faithful.dat", None, False, 8901.768721, [100, 172]),
        ("faithful.dat", ["eruptions", "waiting"], False, 8901.768721, [100, 172]),
        ("iris.csv", None, False, 78.851441, [38, 50, 62]),
        ("iris_uci_noheader.csv", None, False, 78.940841, [38, 50, 62]),
        ("USArrests.csv", None, True, 57.554259, [8, 13, 13, 16]),
        ("penguins.csv", ["bill_length_mm", "flipper_length_mm"], True, 157.815322, [64, 127, 151]),
        ("german_credit_data.csv", ["Age", "Credit amount", "Duration"], True, 1297.432037, [190, 224, 586]),
    ],
)
def test_known_answers(name, columns, standardize, inertia, sizes):
    points = load_dataset(DATA / name, columns).points
    fitted = KMeans(len(sizes), n_init=60, tol=0, random_state=0).fit(zscore(points) if standardize else points)
    assert fitted.inertia_ == pytest.approx(inertia)
    assert sorted(np.bincount(fitted.labels_)) == sizes


def test_s1_from_true_centers():
    fitted = KMeans(15, init=load_dataset(DATA / "s1-gt.txt").points, n_init=1, tol=0).fit(
        load_dataset(DATA / "s1.txt").points
    )
    assert fitted.inertia_ == pytest.approx(8.91765e12, rel=1e-6)


def test_tunisia():
    data = load_dataset(DATA / "Temp_Tunisie.csv")
    assert (data.points.shape, data.points[0, 0], data.names[0]) == ((16, 14), 12.3, "Bizerte")
