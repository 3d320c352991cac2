"""The linear model and its alternating optimization, over lists of per-image arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Literal

import numpy as np

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.maxmargin import svm
from mmseg_iboxcla.maxmargin.assignment import Constraints, assign_labels
from mmseg_iboxcla.utils.concurrency import map_in_threads

TestMode = Literal['one_against_all', 'ilt']

_TAG_COST, _TAG_THRESHOLD = 1.0, -0.25
_MAX_REFERENCE_IMAGES, _NEIGHBOR_FRACTION, _CLASS_PRIOR_EXPONENT = 400, 0.11, 0.3
_MAX_PCA_SAMPLES = 50_000
# A lookup converts float16 features to float32 twice as fast as `astype`.
_FLOAT16_LOOKUP_TABLE = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _l2_normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


@dataclass
class LinearModel:
    """The learned parameters. The arrays are updated in place.

    Attributes:
        centre: `(D,)`, which with `axes`, `(D, d)`, projects features on principal components.
        weights: The poster's `W`, `(d + 1, C)`.
        tag_weights: The same for the image-level classifier of ILT.
    """

    centre: np.ndarray
    axes: np.ndarray
    weights: np.ndarray
    tag_weights: np.ndarray

    def fit_projection(self, features: Sequence[np.ndarray]) -> None:
        step = 1 + sum(map(len, features)) // _MAX_PCA_SAMPLES
        sample = _l2_normalize(np.concatenate(features[::step], dtype=np.float32))
        self.centre[:] = sample.mean(0)
        sample -= self.centre
        self.axes[:] = np.linalg.eigh(sample.T @ sample)[1][:, -self.axes.shape[1] :]

    def embed_features(self, features: np.ndarray) -> np.ndarray:
        bits = features.astype(np.float16, copy=False).view(np.uint16)
        features = _FLOAT16_LOOKUP_TABLE.take(bits)
        norms = np.sqrt(np.einsum('nd,nd->n', features, features)).clip(1e-12)
        # Scale and center after the projection, where there are fewer dimensions.
        return _l2_normalize(features @ self.axes / norms[:, None] - self.centre @ self.axes)

    def predict_constraints(self, points: np.ndarray, mode: TestMode) -> Constraints:
        """Return a test image's constraints: none or, for ILT, its predicted tags."""
        if mode == 'one_against_all':
            allowed = np.ones((len(points), self.weights.shape[1]), bool)
            return Constraints.from_allowed_classes(allowed)
        tags = svm.compute_scores(_l2_normalize(points.mean(0)), self.tag_weights)
        return Constraints.from_tags(tags >= min(_TAG_THRESHOLD, tags.max()), len(points))

    def predict(self, features: np.ndarray, mode: TestMode) -> np.ndarray:
        """Return `(n, C)` scores whose row-wise argmax is the assigned class."""
        points = self.embed_features(features)
        scores = svm.compute_scores(points, self.weights)
        constraints = self.predict_constraints(points, mode)
        chosen = np.arange(len(points)), assign_labels(scores, constraints)
        scores = np.where(constraints.allowed, scores, scores.min() - 1)
        scores[chosen] = scores.max(1) + 1e-3
        return scores


def run_label_step(
    scores: Sequence[np.ndarray], constraints: Sequence[Constraints]
) -> list[np.ndarray]:
    """Run `assign_labels` on item image, in parallel."""
    batches = batched(zip(scores, constraints, strict=True), 64)
    solved = map_in_threads(lambda batch: [assign_labels(*image) for image in batch], batches)
    return [labels for batch in solved for labels in batch]


def compute_initial_scores(
    points: Sequence[np.ndarray], constraints: Sequence[Constraints]
) -> list[np.ndarray]:
    """Score item class by how often it is allowed at the nearest superpixels of other images.

    Grass beside a cow resembles many images without a cow tag; the cow does not. Of two classes
    that always co-occur, the class prior favors the rarer one.
    """
    informative = [~item.allowed.all(1) for item in constraints]
    references = [index for index, rows in enumerate(informative) if rows.any()]
    references = references[:: 1 + len(references) // _MAX_REFERENCE_IMAGES]
    known = [
        (points[r][informative[r]], constraints[r].allowed[informative[r]]) for r in references
    ]
    prior = np.mean([allowed.mean(0) for _, allowed in known], axis=0)
    neighbor_count = max(1, round(_NEIGHBOR_FRACTION * len(references)))

    def compute_neighbor_votes(index: int) -> np.ndarray:
        if not (informative[index] & (constraints[index].allowed.sum(1) > 1)).any():
            return np.zeros(constraints[index].allowed.shape)
        similarities, votes = [], []
        for reference, (reference_points, allowed) in zip(references, known, strict=True):
            cosines = points[index] @ reference_points.T
            similarities.append(cosines.max(1) - 2 * (reference == index))
            votes.append(allowed[cosines.argmax(1)])
        nearest = np.argsort(similarities, axis=0)[-neighbor_count:]
        vote_fraction = np.take_along_axis(np.array(votes), nearest[..., None], axis=0).mean(0)
        return np.log(vote_fraction + 0.01) - _CLASS_PRIOR_EXPONENT * np.log(prior + 1e-6)

    return [compute_neighbor_votes(index) for index in range(len(points))]


def run_alternation_round(
    model: LinearModel,
    points: Sequence[np.ndarray],
    constraints: Sequence[Constraints],
    cost: float,
    is_first: bool,
) -> float:
    """Run a label step and a model step, and return the objective.

    The `is_first` round excludes unconstrained superpixels.
    """
    is_used = np.concatenate([~item.allowed.all(1) | (not is_first) for item in constraints])
    if not is_used.any():
        raise UserError('The labels allow every class everywhere. Add images that lack a class.')
    if is_first:
        scores = compute_initial_scores(points, constraints)
    else:
        scores = [svm.compute_scores(image, model.weights) for image in points]
    one_hot = np.eye(model.weights.shape[1], dtype=bool)
    targets = [one_hot[labels] for labels in run_label_step(scores, constraints)]
    features, flags = np.concatenate(points)[is_used], np.concatenate(targets)[is_used]
    model.weights[:] = svm.fit_weights(features, flags, cost)

    labeled_indices = [index for index, item in enumerate(constraints) if not item.allowed.all()]
    images = _l2_normalize(np.array([points[index].mean(0) for index in labeled_indices]))
    # Unconstrained superpixels do not contribute tags.
    tags = [targets[i][~constraints[i].allowed.all(1)].any(0) for i in labeled_indices]
    model.tag_weights[:] = svm.fit_weights(images, np.array(tags), _TAG_COST)
    return svm.compute_objective(features, flags, model.weights, cost)
