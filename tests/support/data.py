"""The internals that tests of data loading and translation use."""

from kmeans_viz.data.loading import load_dataset, load_matching_points
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.options import DisplayOptions

__all__ = ["create_translator", "format_notes", "format_report", "load_dataset", "load_matching_points"]


def format_notes(dataset):
    """Return the notes of `dataset` as a tuple of English sentences."""
    return dataset.format_notes(Translator())


def format_report(dataset):
    return " ".join(format_notes(dataset))


def create_translator(language):
    """Return the translator for the `language` option, which is a code or the path of a catalog."""
    return DisplayOptions.from_keywords({"language": language}).translator
