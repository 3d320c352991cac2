"""The poster's label step: assign a class to each superpixel, subject to constraints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp


@dataclass(frozen=True)
class Constraints:
    """The poster's set `S` for one image of `n` superpixels and `C` classes.

    Attributes:
        allowed: `(n, C)`, the classes that each superpixel may take: `H <= BZ`.
        classes: With `members`, `B'H >= Z`: for each `g`, some superpixel of `members[g]`, a row
            of the `(G, n)` matrix, must take `classes[g]`.
    """

    allowed: np.ndarray
    classes: np.ndarray
    members: np.ndarray

    @classmethod
    def from_allowed_classes(cls, allowed: np.ndarray) -> 'Constraints':
        """Require no class: for an unlabelled image, or partial labels as one-hot rows."""
        return cls(allowed, np.zeros(0, int), np.zeros((0, len(allowed)), bool))

    @classmethod
    def from_tags(cls, tags: np.ndarray, superpixel_count: int) -> 'Constraints':
        """Allow only the `(C,)` tagged classes, and require each of them."""
        classes = np.flatnonzero(tags)
        members = np.ones((len(classes), superpixel_count), bool)
        return cls(np.tile(tags, (superpixel_count, 1)), classes, members)

    @classmethod
    def from_boxes(
        cls, members: np.ndarray, classes: Sequence[int], class_count: int, has_background: bool
    ) -> 'Constraints':
        """Allow a class only in its boxes, and require it in each. `members` is `(boxes, n)`.

        The background may occur anywhere. Without one, a superpixel outside every box may take
        any class that the image has.
        """
        tags = np.eye(class_count, dtype=bool)[np.asarray(classes, int)]
        allowed = members.T @ tags
        allowed[:, 0] |= has_background
        allowed[~allowed.any(1)] = tags.any(0) if len(tags) else True
        return cls(allowed, np.asarray(classes, int), members)


def assign_labels(scores: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Return the `(n,)` classes that exactly maximize the sum of the `(n, C)` scores.

    If the constraints are infeasible, as with more tags than superpixels, maximize the number of
    satisfied requirements first, and the score second.
    """
    scores = np.where(constraints.allowed, scores, -np.inf)
    labels = scores.argmax(1)
    classes, members = constraints.classes, constraints.members
    if ((labels == classes[:, None]) & members).any(1).all():
        return labels

    # The score lost if a superpixel satisfies a requirement. `penalty` exceeds any total loss.
    regrets = scores.max(1)[:, None] - scores
    costs = np.where(members, regrets[:, classes].T, np.inf)
    penalty = costs[np.isfinite(costs)].sum() + 1
    is_same_class = classes[:, None] == classes
    has_repeated_class = np.count_nonzero(is_same_class) > len(classes)
    if has_repeated_class and np.triu(is_same_class & (members @ members.T), 1).any():
        return _solve_integer_program(labels, costs, classes, penalty)
    groups, chosen = linear_sum_assignment(np.minimum(costs, penalty))
    is_satisfied = np.isfinite(costs[groups, chosen])
    labels[chosen[is_satisfied]] = classes[groups[is_satisfied]]
    return labels


def _solve_integer_program(
    labels: np.ndarray, costs: np.ndarray, classes: np.ndarray, penalty: float
) -> np.ndarray:
    """Solve the case in which one superpixel can satisfy several overlapping boxes of a class.

    There is a variable for each feasible superpixel-class pair, and a slack for each requirement.
    """
    groups, superpixels = np.nonzero(np.isfinite(costs))
    candidates = np.column_stack([superpixels, classes[groups]])
    pairs, first, inverse = np.unique(candidates, axis=0, return_index=True, return_inverse=True)
    pair_count, slack_indices = len(pairs), np.arange(len(classes))
    cells = np.r_[groups, slack_indices], np.r_[inverse.ravel(), pair_count + slack_indices]
    coverage = sparse.coo_array((np.ones(len(cells[0])), cells))
    cells = pairs[:, 0], np.arange(pair_count)
    exclusivity = sparse.coo_array((np.ones(pair_count), cells), (len(labels), coverage.shape[1]))
    solution = milp(
        np.r_[costs[groups, superpixels][first], np.full(len(classes), penalty)],
        constraints=[LinearConstraint(coverage, lb=1), LinearConstraint(exclusivity, ub=1)],
        integrality=1,
        bounds=(0, 1),
        options=dict(mip_rel_gap=0),
    )
    selected = pairs[solution.x[:pair_count] > 0.5]
    labels[selected[:, 0]] = selected[:, 1]
    return labels
