import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_iboxcla.maxmargin.assignment import Constraints, assign_labels
from tests.reference.literal import solve_label_program

seeds = st.integers(0, 10**6)


def count_satisfied(labels, constraints):
    return ((labels == constraints.classes[:, None]) & constraints.members).any(1).sum()


def assert_optimal(scores, constraints):
    labels, rows = assign_labels(scores, constraints), np.arange(len(scores))
    assert constraints.allowed[rows, labels].all()
    best = solve_label_program(scores, constraints)
    if best is None:
        assert count_satisfied(labels, constraints) < len(constraints.classes)
    else:
        assert count_satisfied(labels, constraints) == len(constraints.classes)
        assert scores[rows, labels].sum() == pytest.approx(best)


def sample_scores(rng, superpixels=12, classes=5):
    """Some classes are unlikely everywhere, so that the constraints bind."""
    return rng.normal(size=(superpixels, classes)) + 3 * rng.normal(size=classes)


@settings(max_examples=100)
@given(seeds)
def test_tag_assignment_is_optimal(seed):
    rng = np.random.default_rng(seed)
    tags = rng.permutation(np.arange(5) <= rng.integers(5))
    assert_optimal(sample_scores(rng), Constraints.from_tags(tags, 12))


@settings(max_examples=100)
@given(seeds, st.integers(0, 6), st.booleans())
def test_box_assignment_is_optimal(seed, boxes, has_background):
    rng = np.random.default_rng(seed)
    members = rng.random((boxes, 12)) < rng.uniform(0.05, 0.5)
    classes = rng.integers(has_background, 4, boxes)
    assert_optimal(sample_scores(rng), Constraints.from_boxes(members, classes, 5, has_background))


@given(seeds, st.floats(0, 1))
def test_partial_label_assignment_is_optimal(seed, known_fraction):
    rng = np.random.default_rng(seed)
    allowed = np.eye(5, dtype=bool)[rng.integers(5, size=12)] | (
        rng.random((12, 1)) > known_fraction
    )
    assert_optimal(sample_scores(rng), Constraints.from_allowed_classes(allowed))


def test_the_posters_worked_example():
    """Scores for which neither the plain argmax nor the tags alone give the poster's `H`."""
    tags = np.array([[1, 1, 0], [0, 1, 1]], bool)
    scores = [np.array([[0, 3, 9], [1, 2, 0]]), np.array([[9, 0, 2], [0, 1, 2], [0, 0, 3]])]
    constraints = [Constraints.from_tags(z, len(s)) for z, s in zip(tags, scores, strict=True)]
    assert (
        np.vstack([item.allowed for item in constraints]).tolist()
        == [[1, 1, 0]] * 2 + [[0, 1, 1]] * 3
    )
    h = np.eye(3)[np.concatenate(list(map(assign_labels, scores, constraints)))]
    assert h.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]


def test_overlapping_boxes_where_the_relaxation_is_fractional():
    members = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
    constraints = Constraints.from_boxes(members, [1, 1, 1], 2, has_background=True)
    scores = np.array([[0, -1.0]] * 3)
    assert solve_label_program(scores, constraints, integral=False) == pytest.approx(-1.5)
    assert assign_labels(scores, constraints).sum() == 2
    assert_optimal(scores, constraints)


@given(seeds, st.booleans())
def test_infeasible_constraints_satisfy_the_most_requirements(seed, boxes):
    rng = np.random.default_rng(seed)
    constraints, scores = Constraints.from_tags(np.ones(4, bool), 3), sample_scores(rng, 3, 4)
    if boxes:
        constraints = Constraints.from_boxes(
            rng.random((6, 3)) < 0.5, rng.integers(1, 4, 6), 4, True
        )

    def compute_rank(labels):
        return count_satisfied(np.array(labels), constraints), round(
            scores[range(3), labels].sum(), 6
        )

    assignments = itertools.product(*map(np.flatnonzero, constraints.allowed))
    assert compute_rank(assign_labels(scores, constraints)) == max(map(compute_rank, assignments))
