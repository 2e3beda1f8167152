"""The scatter plot of a run: a stack of layers for its points, centroids, cells and annotations."""
