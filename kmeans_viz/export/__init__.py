"""File formats. Each writer takes an `Animation` and the indices of the steps to write."""
