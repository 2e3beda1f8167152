"""Runs of a student's own k-means: recording it, reviewing it with `check`, and displaying it beside its source."""
