"""k-means as students write it, correct and incorrect. The comment `# bug` marks the line that a run should name."""

import math
import random
from collections import defaultdict

import numpy as np
import pandas as pd

# Correct implementations


def cluster_vectorized(X, k, max_iter=100):
    centroids = X[:k].copy()
    for _ in range(max_iter):
        distances = np.linalg.norm(X[:, None] - centroids, axis=2)
        labels = distances.argmin(axis=1)
        new_centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new_centroids, centroids):
            break
        centroids = new_centroids
    return centroids, labels


def cluster_in_place(X, k):
    centroids = np.zeros((k, X.shape[1]))
    labels = np.zeros(len(X), dtype=int)
    for j in range(k):
        centroids[j] = X[j]
    while True:
        old = centroids.copy()
        for i in range(len(X)):
            labels[i] = np.argmin([np.sum((X[i] - c) ** 2) for c in centroids])
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=0)
        print("moved by", np.abs(old - centroids).sum())
        if (old == centroids).all():
            return labels


def cluster_with_loops(points, k, iteration_count=30):
    centroids = [list(p) for p in points[:k]]
    for _ in range(iteration_count):
        labels = []
        for p in points:
            best, best_distance = None, float("inf")
            for j in range(k):
                total = 0
                for m in range(len(p)):
                    total += (p[m] - centroids[j][m]) ** 2
                if total < best_distance:
                    best, best_distance = j, total
            labels.append(best)
        centroids = []
        for j in range(k):
            members = [p for p, label in zip(points, labels, strict=True) if label == j]
            centroids.append(tuple(sum(column) / len(members) for column in zip(*members, strict=True)))
    return centroids


def cluster_with_dict_of_lists(points, k):
    centroids = dict(enumerate(random.Random(1).sample(points, k)))
    changed = True
    while changed:
        clusters = {j: [] for j in range(k)}
        for p in points:
            nearest = min(centroids, key=lambda j: math.dist(p, centroids[j]))
            clusters[nearest].append(p)
        previous = dict(centroids)
        for j in clusters:
            centroids[j] = np.average(clusters[j], axis=0).tolist()
        changed = previous != centroids
    return clusters


def cluster_with_defaultdict(X, k):
    centroids = X[-k:].copy()
    for _ in range(20):
        clusters = defaultdict(list)
        for i, x in enumerate(X):
            clusters[int(np.argmin(((centroids - x) ** 2).sum(axis=1)))].append(i)
        for j, rows in clusters.items():
            centroids[j] = X[rows].mean(axis=0)


class KMeans:
    def __init__(self, k, tol=1e-4):
        self.k, self.tol = k, tol
        self.centers = None

    def fit(self, X):
        rng = np.random.default_rng(3)
        self.centers = X[rng.choice(len(X), self.k, replace=False)]
        while True:
            self.labels_ = self.predict(X)
            if self._move_centers(X) < self.tol:
                return self

    def predict(self, X):
        return ((X[:, None, :] - self.centers[None]) ** 2).sum(-1).argmin(1)

    def _move_centers(self, X):
        old = self.centers
        self.centers = np.vstack([X[self.labels_ == j].mean(0) for j in range(self.k)])
        return np.linalg.norm(old - self.centers)


def pick_centroids(X, k):
    centroids = []
    for i in np.random.RandomState(5).permutation(len(X))[:k]:
        centroids.append(X[i])
    return np.array(centroids)


def assign_points(X, centroids):
    labels = np.empty(len(X))
    for i, x in enumerate(X):
        labels[i] = np.argmin(np.sqrt(np.sum((centroids - x) ** 2, axis=1)))
    return labels


def compute_centroids(X, labels, k):
    centroids = np.zeros((k, X.shape[1]))
    for j in range(k):
        centroids[j] = np.mean(X[labels == j], axis=0)
    return centroids


def cluster_with_helpers(X, k):
    centroids = pick_centroids(X, k)
    labels = None
    while True:
        new_labels = assign_points(X, centroids)
        if labels is not None and np.array_equal(labels, new_labels):
            return centroids, labels
        labels = new_labels
        centroids = compute_centroids(X, labels, k)


def cluster_with_pandas(df, k):
    centroids = df.sample(k, random_state=2).reset_index(drop=True)
    for _ in range(50):
        distances = centroids.apply(lambda c: ((df[["x", "y"]] - c) ** 2).sum(axis=1), axis=1)
        df["cluster"] = distances.idxmin()
        old, centroids = centroids, df.groupby("cluster")[["x", "y"]].mean()
        if old.equals(centroids):
            break
    return df


def cluster_recursively(X, centroids):
    labels = pd.Series([np.linalg.norm(centroids - x, axis=1).argmin() + 1 for x in X])
    moved = np.array([X[labels == j + 1].mean(axis=0) for j in range(len(centroids))])
    return labels if np.array_equal(moved, centroids) else cluster_recursively(X, moved)


def run_iteration(X, centroids):
    nearest = len(centroids) - 1 - ((X[:, None] - centroids[::-1]) ** 2).sum(axis=2).argmin(axis=1)
    return np.array([X[nearest == j].mean(axis=0) for j in range(len(centroids))]), nearest


def cluster_with_last_tie(X, k):
    centroids = X[:k].astype(np.float32)
    for _ in range(3):
        centroids, labels = run_iteration(X, centroids)
        yield centroids, labels


def cluster_with_reseeding(X, k):
    rng = np.random.default_rng(0)
    centroids = np.vstack([X[: k - 1], X.max(axis=0) + 10])
    for _ in range(40):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j, centroid in enumerate(centroids):
            members = X[labels == j]
            centroid[:] = members.mean(axis=0) if len(members) else X[rng.integers(len(X))]


def cluster_after_shuffling(X, k):
    np.random.default_rng(1).shuffle(X)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    centroids = X[:k]
    for _ in range(25):
        labels = assign_points(X, centroids)
        centroids = compute_centroids(X, labels, k)


def cluster_from_partition(X, k):
    centroids = np.empty((k, X.shape[1]))
    labels = np.random.default_rng(0).integers(k, size=len(X))
    while True:
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=0)
        previous, labels = labels, np.argmin([((X - c) ** 2).sum(axis=1) for c in centroids], axis=0)
        if (previous == labels).all():
            return labels


def cluster_with_restarts(X, k):
    results = []
    for seed in range(3):
        centroids = X[np.random.default_rng(seed).choice(len(X), k, replace=False)]
        for _ in range(15):
            labels = assign_points(X, centroids)
            centroids = compute_centroids(X, labels, k)
        results.append((((X - centroids[labels.astype(int)]) ** 2).sum(), seed))
    return min(results)


def cluster_with_running_sums(X, k):
    centroids = [X[0], X[100], X[200]]
    labels = [-1] * len(X)
    switch_count = 1
    while switch_count > 0:
        switch_count = 0
        for i in range(len(X)):
            nearest = int(np.argmin([np.dot(X[i] - c, X[i] - c) for c in centroids]))
            if nearest != labels[i]:
                labels[i] = nearest
                switch_count += 1
        centroids = np.zeros((k, 2))
        for i in range(len(X)):
            centroids[labels[i]] += X[i]
        centroids /= np.bincount(labels)[:, None]


def cluster_from_farthest_points(X, k):
    centroids = [X[0]]
    while len(centroids) < k:
        labels = assign_points(X, np.array(centroids)).astype(int)
        centroids.append(X[((X - np.array(centroids)[labels]) ** 2).sum(axis=1).argmax()])
    for _ in range(20):
        labels = assign_points(X, np.array(centroids))
        centroids = compute_centroids(X, labels, k)


def cluster_with_centroid_columns(df, k):
    centroids, old = df.head(k).T, pd.DataFrame()
    while not centroids.equals(old):
        old = centroids
        labels = centroids.apply(lambda c: np.sqrt(((df - c) ** 2).sum(axis=1))).idxmin(axis=1)
        centroids = df.groupby(labels).mean().T


# Incorrect implementations


def cluster_without_axis(X, k):
    centroids = X[:k].copy()
    for _ in range(10):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k):
            if np.any(labels == j):
                centroids[j] = X[labels == j].mean()  # bug
    return centroids


def cluster_without_axis_in_list(X, k):
    centroids = X[:k]
    while True:
        labels = np.array([np.argmin([np.linalg.norm(x - c) for c in centroids]) for x in X])
        new_centroids = np.array([np.mean(X[labels == j]) for j in range(k)])  # bug
        if np.array_equal(new_centroids, centroids, equal_nan=True):
            break
        centroids = new_centroids


def cluster_with_wrong_axis(X, k):
    centroids = X[:k].copy()
    for _ in range(10):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=1)  # bug


def compute_distance(a, b):
    return np.sqrt(np.sum(a - b) ** 2)  # bug


def cluster_summing_first(X, k):
    centroids = X[:k]
    for _ in range(3):
        labels = []
        for x in X:
            distances = [compute_distance(x, c) for c in centroids]
            labels.append(distances.index(min(distances)))
        labels = np.array(labels)
        centroids = [X[labels == j].mean(axis=0) for j in range(k)]


def cluster_without_square(X, k):
    centroids = X[:k]
    for _ in range(5):
        distances = (X[:, None] - centroids).sum(axis=2)  # bug
        labels = distances.argmin(axis=1)
        centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)])


def cluster_by_one_coordinate(X, k):
    centroids = X[:k]
    for _ in range(5):
        distances = np.array([(X[:, 0] - c[0]) ** 2 + (X[:, 0] - c[0]) ** 2 for c in centroids])  # bug
        labels = distances.argmin(axis=0)
        centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)])


def cluster_skipping_last_distance(points, k):
    centroids = points[:k]
    for _ in range(5):
        labels = [0] * len(points)
        for i, p in enumerate(points):
            for j in range(k - 1):  # bug
                if math.dist(p, centroids[j]) < math.dist(p, centroids[labels[i]]):
                    labels[i] = j
        centroids = [np.mean([p for i, p in enumerate(points) if labels[i] == j], axis=0) for j in range(k)]


def cluster_skipping_last_update(X, k):
    centroids = X[:k].copy()
    for _ in range(5):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k - 1):  # bug
            centroids[j] = X[labels == j].mean(axis=0)


def cluster_in_integers(X, k):
    centroids = np.array([[-5, -5], [0, 5], [5, 0]])
    for _ in range(5):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=0)  # bug


def cluster_with_view(X, k):
    centroids = X[:k]  # bug
    for _ in range(10):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=0)


def cluster_with_alias(X, k):
    centroids = X[:k].copy()
    while True:
        old_centroids = centroids
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        for j in range(k):
            centroids[j] = X[labels == j].mean(axis=0)
        if np.allclose(old_centroids, centroids):  # bug
            break


def cluster_with_nan(X, k):
    centroids = np.vstack([X[: k - 1], X.max(axis=0) + 10])
    for _ in range(5):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        new_centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)])  # bug
        centroids = new_centroids


def cluster_dividing_by_zero(points, k):
    centroids = [*points[: k - 1], (25.0, 25.0)]
    for _ in range(5):
        labels = [min(range(k), key=lambda j: math.dist(p, centroids[j])) for p in points]
        for j in range(k):
            xs, ys = ([p[m] for i, p in enumerate(points) if labels[i] == j] for m in range(2))
            centroids[j] = (sum(xs) / len(xs), sum(ys) / len(ys))  # bug


def cluster_by_farthest(X, k):
    centroids = X[:k].copy()
    for _ in range(4):
        distances = np.linalg.norm(X[:, None] - centroids, axis=2)
        labels = distances.argmax(axis=1)  # bug
        for j in set(labels):
            centroids[j] = X[labels == j].mean(axis=0)


def cluster_with_sums(X, k):
    centroids = X[:k]
    for _ in range(4):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        centroids = np.array([X[labels == j].sum(axis=0) for j in range(k)])  # bug


def cluster_with_unknown_bug(X, k):
    centroids = X[:k]
    for iteration in range(4):
        labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
        centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)]) + 0.4 * iteration  # bug


def cluster_endlessly(X, k):
    centroids = X[:k]
    while True:
        try:
            labels = np.linalg.norm(X[:, None] - centroids, axis=2).argmin(axis=1)
            centroids = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        except:  # noqa: E722
            pass


def cluster_with_index_error(X, k):
    centroids = X[:k]
    labels = np.zeros(len(X))
    for i in range(len(X)):
        distances = [math.dist(X[i], centroids[j]) for j in range(1, k + 1)]  # bug
        labels[i] = np.argmin(distances)


def cluster_with_typo(X, k):
    centroids = X[np.random.choise(len(X), k)]
    labels = assign_points(X, centroids)
    return centroids, labels
