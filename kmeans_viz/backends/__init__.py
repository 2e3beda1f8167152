"""The matplotlib backends, which draw a display list as pixels or as a `Figure`."""
