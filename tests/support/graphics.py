"""The internals from which the backend and export tests build pages and animations."""

from kmeans_viz.graphics.animation import Animation, Scene, StepText, Transition
from kmeans_viz.graphics.display_list import (
    MARKER_OUTLINES,
    Box,
    Color,
    DisplayList,
    FrameText,
    Image,
    Line,
    Panel,
    RenderedLayer,
    Text,
)
from kmeans_viz.graphics.marks import join_segments
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.graphics.theme import create_fixed_color
from kmeans_viz.graphics.timeline import build_timeline
from kmeans_viz.options import DisplayOptions

__all__ = [
    "MARKER_OUTLINES",
    "Animation",
    "Box",
    "Color",
    "DisplayList",
    "DisplayOptions",
    "FrameKey",
    "FrameText",
    "FunctionLayer",
    "Image",
    "Line",
    "Page",
    "Panel",
    "RenderedLayer",
    "Scene",
    "StaticLayer",
    "StepText",
    "Text",
    "Transition",
    "build_timeline",
    "create_fixed_color",
    "join_segments",
]
