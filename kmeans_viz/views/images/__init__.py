"""Data views for runs on a photograph or on a stack of small images."""
