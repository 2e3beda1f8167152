import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kmeans_viz as kv
from kmeans_viz.datasets import exercise


@pytest.mark.parametrize(("n", "k"), [(8, 3), (3, 2), (7, 6), (12, 4), (26, 2), (26, 6)])
@pytest.mark.parametrize("seed", range(4))
def test_exercise_has_documented_properties(n, k, seed):
    problem = exercise(n, k, seed)
    assert len(set(problem.values())) == n
    assert all(type(value) is int and 1 <= value <= 10 for point in problem.values() for value in point)

    run = kv.kmeans(problem, k)
    assert run.converged
    assert 2 <= run.n_iter <= 4
    assigns = [step for step in run.steps if step.phase == "assign"]
    assert len(assigns[1].changed)
    for step in assigns:
        assert len(set(step.labels)) == k
        rounded = cdist(list(problem.values()), step.centroids.round(1))
        assert rounded.argmin(axis=1).tolist() == step.labels.tolist()
        assert np.diff(np.sort(rounded, axis=1))[:, 0].min() > 0


def test_seeds_give_distinct_reproducible_problems():
    assert len({str(exercise(random_state=student)) for student in range(30)}) == 30
    assert exercise(random_state=5) == exercise(random_state=5)


@pytest.mark.parametrize(("n", "k"), [(8, 1), (3, 3), (2, 3), (27, 3), (20, 7), (8.5, 3), (10**9, 2)])
def test_invalid_sizes_raise_input_error(n, k):
    with pytest.raises(kv.InputError, match="must be a whole number from"):
        exercise(n, k)
