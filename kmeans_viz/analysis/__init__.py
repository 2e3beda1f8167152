"""Analyses of runs: comparisons, the choice of k, silhouettes, dendrograms, replays and demos."""
