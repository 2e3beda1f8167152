"""A `view` given to `compare` or `choose_k` holds for every picture of the result."""

import pytest

import kmeans_viz as kv

CUSTOMERS = kv.datasets.customers(40)
CALLS = [
    lambda **view: kv.compare(kv.kmeans(CUSTOMERS, 2), kv.kmedoids(CUSTOMERS, 2), **view),
    lambda **view: kv.choose_k(CUSTOMERS, [2, 3], **view),
]


def get_x_labels(figure):
    return {axes.get_xlabel() for axes in figure.axes}


@pytest.mark.parametrize("call", CALLS)
def test_the_view_is_kept_until_a_picture_names_another(call):
    result = call(view=("Duration", "Age"))
    assert "Duration" in get_x_labels(result.plot())
    assert "Age" in get_x_labels(result.plot(view=("Age", "Duration")))
    assert result._build_animation(result._resolve_options({})).options.view == (
        "Duration",
        "Age",
    )
    assert "Duration" not in get_x_labels(call().plot())


@pytest.mark.parametrize("call", CALLS)
def test_a_view_that_does_not_fit_is_refused_by_the_call(call):
    with pytest.raises(kv.InputError, match="Height"):
        call(view=("Height", "Age"))
