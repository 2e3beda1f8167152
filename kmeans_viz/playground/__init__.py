"""The playground: a widget and a web page in which to drag centroids and draw the data."""
