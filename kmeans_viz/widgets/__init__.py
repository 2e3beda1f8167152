"""Widgets: controllers that need only numpy, one JavaScript front end for all of them, and the Jupyter wrappers."""
