import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import LoosenBoxes
from mmseg_iboxcla.models.utils.box_refinement import build_soft_box_masks, refine_noisy_boxes
from mmseg_iboxcla.structures.geometry import fill_boxes
from mmseg_iboxcla.structures.loss_targets import LossTargets

SIZE = (120, 160)
TRUE_BOX = [40, 30, 100, 80]


def make_box_masks(*boxes):
    maps = fill_boxes(np.array(boxes), np.ones(len(boxes), int), 1, SIZE)
    return torch.from_numpy(maps).float()[None]


def make_targets(box):
    boxes = torch.tensor([box], dtype=torch.float32)
    return LossTargets(
        make_box_masks(box), bboxes=boxes, box_map_indices=torch.zeros(1, dtype=torch.long)
    )


def add_box_noise(name, amount, box=TRUE_BOX):
    results = dict(img=np.zeros(SIZE), name=name, gt_bboxes=np.float32([box]))
    return LoosenBoxes(amount)(results)['gt_bboxes'][0]


@given(st.integers(0, 999), st.integers(1, 12))
def test_zero_band_equals_fill_boxes(seed, count):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 100, (count, 2))
    boxes = np.hstack([starts, starts + rng.integers(1, 20, (count, 2))]).astype(np.float32)
    map_indices = rng.integers(6, size=count)
    like = torch.zeros(2, 3, *SIZE)
    maps = build_soft_box_masks(
        torch.tensor(boxes), torch.zeros(count, 2), torch.tensor(map_indices), like
    )
    assert np.array_equal(maps.flatten(0, 1), fill_boxes(boxes, map_indices + 1, 6, SIZE))


def test_soft_box_without_prediction_equals_the_mean_of_noisy_boxes():
    targets = make_targets(TRUE_BOX)
    mean = sum(make_box_masks(add_box_noise(str(n), 0.2)) for n in range(1000)) / 1000
    refined = refine_noisy_boxes(targets, 0 * targets.box_masks, 0.2)
    torch.testing.assert_close(refined.box_masks, mean, atol=0.06, rtol=0)
    assert refined.bboxes.tolist() == [[52, 40, 88, 70]]


@given(st.integers(0, 999))
def test_correct_prediction_reduces_the_edge_error(seed):
    box = add_box_noise(str(seed), 0.14)
    refined = refine_noisy_boxes(make_targets(box.tolist()), make_box_masks(TRUE_BOX), 0.2)
    inset = 0.4 * 0.2 * (box[2:] - box[:2])
    edges = refined.bboxes[0].numpy() + np.hstack([-inset, inset])
    np.testing.assert_allclose(edges - TRUE_BOX, 0.4 * (box - TRUE_BOX), atol=1)


def test_edges_stay_within_the_tolerance():
    targets, inset = make_targets(TRUE_BOX), np.array([12, 10, -12, -10])
    for predicted_box, direction in {(0, 0, 160, 120): -1, (65, 50, 70, 55): 1}.items():
        moved = (
            refine_noisy_boxes(targets, make_box_masks(predicted_box), 0.2).bboxes - targets.bboxes
        )
        np.testing.assert_allclose(moved[0], (0.6 * direction + 0.4) * inset, atol=1e-3)


def test_adjacent_object_does_not_shift_an_edge():
    single, with_neighbor = (
        make_box_masks(TRUE_BOX),
        make_box_masks(TRUE_BOX) + 0.9 * make_box_masks([106, 30, 140, 80]),
    )
    assert torch.equal(
        *(
            refine_noisy_boxes(make_targets(TRUE_BOX), maps, 0.2).bboxes
            for maps in (single, with_neighbor)
        )
    )


def test_box_noise_is_seeded_uniform_and_clipped():
    shifts = (np.array([add_box_noise(str(n), 0.2) for n in range(400)]) - TRUE_BOX) / [
        60,
        50,
        60,
        50,
    ]
    assert np.array_equal(add_box_noise('a', 0.2), add_box_noise('a', 0.2))
    np.testing.assert_allclose(np.quantile(shifts, [0, 0.25, 1]), [-0.2, -0.1, 0.2], atol=0.015)
    full_image_boxes = np.array([add_box_noise(str(n), 0.2, [0, 0, 160, 120]) for n in range(20)])
    assert ((full_image_boxes >= 0) & (full_image_boxes <= [160, 120, 160, 120])).all()
