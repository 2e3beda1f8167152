"""`choose_k`: selection of the cluster count by the elbow method and the mean silhouette."""
