import pytest

from kmeans_viz.playground import widget


@pytest.fixture(autouse=True)
def _clear_history():
    widget.kernel_history.__init__()
