"""The clustering algorithms and their traces. This package computes numbers only."""
