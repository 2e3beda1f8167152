"""Captions, footnotes and transitions for the steps of a run."""
