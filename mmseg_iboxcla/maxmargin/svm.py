"""The poster's model step: one-against-all linear SVMs with the asymmetric weight mu."""

import warnings

import numpy as np


def compute_asymmetric_weights(targets: np.ndarray) -> np.ndarray:
    """Compute `mu`, the `(C,)` ratios of negatives to positives, from `(n, C)` flags."""
    return (~targets).sum(0) / targets.sum(0).clip(1)


def compute_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Score `(n, d)` features with `(d + 1, C)` weights, whose last row is the bias."""
    return features @ weights[:-1] + weights[-1]


def compute_objective(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, cost: float
) -> float:
    """Compute `|W|^2 / 2 + cost * sum(hinge losses)`. `cost` is the poster's lambda."""
    margins = compute_scores(features, weights)
    mu = compute_asymmetric_weights(targets)
    hinge = np.where(targets, mu * (1 - margins), 1 + margins).clip(0)
    return float(np.square(weights).sum() / 2 + cost * hinge.sum())


def fit_weights(
    features: np.ndarray, targets: np.ndarray, cost: float, tolerance: float = 0.1
) -> np.ndarray:
    """Minimize `compute_objective`. A class whose targets are all equal gets a constant score."""
    # Slow to import, and not needed for prediction.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    weights = np.zeros((features.shape[1] + 1, targets.shape[1]), np.float32)
    features = features.astype(np.float64)
    positive_weights = compute_asymmetric_weights(targets)
    for index, (target, mu) in enumerate(zip(targets.T, positive_weights, strict=True)):
        if target.all() or not target.any():
            weights[-1, index] = 1 if target.any() else -1
            continue
        svm = LinearSVC(C=cost, loss='hinge', tol=tolerance, class_weight={1: mu}, random_state=0)
        with warnings.catch_warnings(action='ignore', category=ConvergenceWarning):
            svm.fit(features, target.astype(int))
        weights[:, index] = np.append(svm.coef_[0], svm.intercept_)
    return weights
