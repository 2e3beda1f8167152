"""Scripted demos that explain one property of k-means each."""
