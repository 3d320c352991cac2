"""Implementations of the max-margin learner's steps, at MSRC-21's sizes."""

import numpy as np

from mmseg_iboxcla.maxmargin.assignment import Constraints, assign_labels
from mmseg_iboxcla.maxmargin.learner import LinearModel
from tests.reference.literal import solve_label_program

SUPERPIXELS, CLASSES, WIDTH, DIMENSIONS = 100, 21, 1536, 192


def prepare_label_steps(solver):
    """Prepare images with four tags each, one of which forces a superpixel to be reassigned."""
    rng, images = np.random.default_rng(0), []
    for _ in range(200):
        scores, tags = rng.normal(size=(SUPERPIXELS, CLASSES)), rng.permutation(CLASSES) < 4
        scores[:, tags.argmax()] -= 10
        images.append((scores, Constraints.from_tags(tags, SUPERPIXELS)))
    if solver == 'linprog':
        return lambda: [solve_label_program(*image, integral=False) for image in images]
    return lambda: [assign_labels(*image) for image in images]


def prepare_inference(mode):
    rng = np.random.default_rng(0)
    shapes = [WIDTH, (WIDTH, DIMENSIONS), *[(DIMENSIONS + 1, CLASSES)] * 2]
    model = LinearModel(*(rng.standard_normal(shape, np.float32) for shape in shapes))
    images = rng.normal(size=(100, SUPERPIXELS, WIDTH)).astype(np.float16)
    return lambda: [model.predict(image, mode) for _ in range(10) for image in images]
