"""Loading of arrays, frames, files and images as datasets, and generation of synthetic ones."""
