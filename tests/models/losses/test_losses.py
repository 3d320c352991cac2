import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.models.losses import (
    AbsenceLoss,
    BoxProjectionLoss,
    CLALoss,
    IBoxLoss,
    MaskLoss,
    SelfTrainingLoss,
    TagLoss,
    TeacherMaskLoss,
)
from mmseg_iboxcla.models.losses.cla import compute_background_anchors
from mmseg_iboxcla.models.losses.ibox import compute_improved_box_dice
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.structures.geometry import fill_boxes
from mmseg_iboxcla.structures.loss_targets import LossTargets
from tests.reference import literal

SIZE = (24, 32)
CASES = {
    'none': [],
    'one': [(4, 6, 20, 18, 1)],
    'diagonal': [(1, 1, 9, 9, 1), (16, 12, 30, 22, 1)],
    'overlapping classes': [(2, 2, 20, 16, 1), (10, 8, 28, 22, 2), (24, 0, 30, 5, 2)],
    'full frame': [(0, 0, 32, 24, 1)],
    'one pixel': [(7, 9, 8, 10, 1)],
}
ALL_LOSSES = [IBoxLoss(), CLALoss(), TeacherMaskLoss(), TeacherMaskLoss(harden=0.2)]
ALL_LOSSES += [AbsenceLoss(), BoxProjectionLoss()]


def make_targets(*images, classes=2):
    tables = [np.array(boxes, int).reshape(-1, 5) for boxes in images]
    filled = np.stack([fill_boxes(t[:, :4], t[:, 4], classes, SIZE) for t in tables])
    targets = LossTargets(
        torch.from_numpy(filled).double(), torch.ones(len(images), dtype=torch.bool)
    )
    targets.bboxes = torch.from_numpy(np.vstack(tables)[:, :4]).float()
    map_indices = [image * classes + table[:, 4] - 1 for image, table in enumerate(tables)]
    targets.box_map_indices = torch.from_numpy(np.hstack(map_indices))
    return targets


def make_outputs(batch_size, seed, classes=2, gain=3.0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(1 + classes, 6, 8), (5, 6, 8), (3, 3, 4)]
    logits, *levels = (torch.randn(batch_size, *s, generator=generator).to(dtype) for s in shapes)
    return NetworkOutputs(
        (gain * logits).requires_grad_(), [x.requires_grad_() for x in levels], SIZE
    )


def detach_outputs(network):
    return NetworkOutputs(
        network.logits.detach(), [level.detach() for level in network.levels], SIZE
    )


def assert_matches_reference(targets, seed, teacher_gain, **options):
    batch_size = len(targets.box_masks)
    student, teacher = (
        make_outputs(batch_size, seed),
        detach_outputs(make_outputs(batch_size, seed + 1, gain=teacher_gain)),
    )
    expected = literal.compute_losses(
        student.logits, student.levels, teacher.logits, teacher.levels, targets.box_masks, **options
    )
    inputs = [student.logits, *student.levels]
    for name, loss in dict(ibox=IBoxLoss(**options), cla=CLALoss(), px=TeacherMaskLoss()).items():
        values = loss(student, teacher, targets), expected[name]
        torch.testing.assert_close(*values)
        gradients = [
            torch.autograd.grad(value, inputs, retain_graph=True, materialize_grads=True)
            for value in values
        ]
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize('teacher_gain', [0.3, 8], ids=['low confidence', 'high confidence'])
@pytest.mark.parametrize('case', CASES)
def test_equations_match_the_reference(case, teacher_gain):
    assert_matches_reference(make_targets(CASES[case], CASES['one']), 0, teacher_gain)


@pytest.mark.parametrize('options', [dict(swap=False), dict(decouple=False)])
def test_ablations_match_the_reference(options):
    assert_matches_reference(make_targets(*CASES.values()), 3, 8, **options)


@st.composite
def generate_box(draw):
    x, y = draw(st.integers(0, 31)), draw(st.integers(0, 23))
    return x, y, draw(st.integers(x + 1, 32)), draw(st.integers(y + 1, 24)), draw(st.integers(1, 2))


@given(st.lists(st.lists(generate_box(), max_size=4), min_size=1, max_size=3), st.integers(0, 99))
def test_random_boxes_match_the_reference(images, seed):
    assert_matches_reference(make_targets(*images), seed, 4)


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
@pytest.mark.parametrize('gain', [0, 3, 500])
@pytest.mark.parametrize('case', ['none', 'full frame', 'one pixel'])
def test_losses_stay_finite(case, gain, dtype):
    targets = make_targets(CASES[case])
    targets.box_masks = targets.box_masks.float()
    student, teacher = (make_outputs(1, seed, gain=gain, dtype=dtype) for seed in (0, 1))
    total = sum(loss(student, detach_outputs(teacher), targets) for loss in ALL_LOSSES)
    total.backward()
    assert total.dtype == torch.float32
    assert all(x.isfinite().all() for x in [total, student.logits.grad, student.levels[0].grad])


def test_cla_is_zero_without_background():
    teacher = detach_outputs(make_outputs(1, 1, gain=0))
    teacher.logits[:, 1] = 50
    assert CLALoss()(make_outputs(1, 0), teacher, make_targets(CASES['full frame'])) == 0


def test_ibox_ignores_shape_and_swapping_corrects_confusion_regions():
    b = make_targets(CASES['diagonal'], classes=1).box_masks
    crosses = torch.zeros_like(b)
    crosses[..., 4, :9] = crosses[..., :9, 4] = crosses[..., 15, 16:] = crosses[..., 12:, 20] = 1
    assert compute_improved_box_dice(crosses * b, b) == 0
    assert compute_improved_box_dice(crosses * b, b, swap=False) > 0.2
    assert compute_improved_box_dice(crosses * b, b, decouple=False) > 0.5


def test_mask_loss_is_bce_plus_dice_on_labeled_pixels():
    student = make_outputs(2, 0, classes=1)
    masks = torch.randint(2, (2, *SIZE), generator=torch.Generator().manual_seed(0))
    masks[0, :5], masks[1] = 255, 255
    m, truth = student.foreground[0, 0, 5:], masks[0, 5:].double()
    expected = F.binary_cross_entropy(m, truth) + literal.compute_dice_loss(m, truth)
    torch.testing.assert_close(MaskLoss()(student, None, LossTargets(masks=masks)), expected / 2)


def test_absence_loss_uses_only_negative_samples():
    targets = make_targets([], [], CASES['one'], classes=1)
    targets.has_boxes[1] = False
    student = make_outputs(3, 0, classes=1)
    AbsenceLoss()(student, None, targets).backward()
    assert student.logits.grad[0, 1].min() >= 0 < student.logits.grad[0, 1].sum()
    assert not student.logits.grad[1:].any()


@pytest.mark.parametrize('loss', [*ALL_LOSSES, MaskLoss()])
def test_loss_without_its_label_is_zero_and_requires_grad(loss):
    value = loss(make_outputs(1, 0), None, LossTargets())
    assert value == 0
    assert value.requires_grad


def test_key_stride_approximates_the_exact_loss():
    student, teacher = make_outputs(2, 0), detach_outputs(make_outputs(2, 1))
    teacher.levels = [teacher.levels[1] * 0.3, teacher.levels[1] + 2]
    student.levels = [student.levels[0][:, :3], student.levels[1]]
    targets = make_targets(CASES['one'], CASES['diagonal'])
    exact, strided = (CLALoss(key_stride=s)(student, teacher, targets) for s in (1, 2))
    assert 0 < abs(exact - strided) < 0.01


def test_partial_offset_is_scaled_by_the_unlabeled_fraction():
    student, masks = make_outputs(1, 0, classes=1), torch.full((1, *SIZE), 255)
    masks[0, :6] = 0
    margin = (student.full_logits[0, 1] - student.full_logits[0, 0])[:6]
    loss = MaskLoss(partial_offset=2)(
        student, None, LossTargets(masks=masks, incomplete=torch.ones(1))
    )
    torch.testing.assert_close(loss, F.softplus(margin + 2 * 0.75).mean())


def test_tag_loss_is_the_top_k_cross_entropy():
    student, targets = (
        make_outputs(2, 0),
        LossTargets(tags=torch.tensor([[1, 1, 0], [0, 0, 0]]).bool()),
    )
    log_probs = student.logits[0].log_softmax(0).flatten(1).sort(descending=True).values
    expected = -(log_probs[0, :24].mean() + log_probs[1, :12].mean()) / 2
    loss = TagLoss(0.25, 0.5)(student, None, targets)
    torch.testing.assert_close(loss.double(), expected / 2, rtol=1e-5, atol=1e-6)
    present, absent = targets.get_known_classes(2, 2, 'cpu')
    assert present.tolist() == [[True, False], [False, False]]
    assert absent.tolist() == [[False, True], [False, False]]


def test_tags_and_labeled_pixels_override_pseudo_labels():
    student, teacher = make_outputs(3, 0), detach_outputs(make_outputs(3, 1, gain=0))
    teacher.logits[:, 1], teacher.logits[:, 2] = 5, 10
    masks = torch.full((3, *SIZE), 255)
    masks[1, :4] = 0
    tags = torch.tensor([[1, 1, 0], [0, 0, 0], [0, 0, 0]]).bool()
    targets = LossTargets(masks=masks, tags=tags, incomplete=torch.tensor([True, True, False]))
    expected = masks.clone()
    expected[0], expected[1, 4:] = 1, 2
    torch.testing.assert_close(
        SelfTrainingLoss()(student, teacher, targets),
        MaskLoss()(student, None, LossTargets(masks=expected)),
    )


def test_background_anchors_in_bfloat16_match_the_reference():
    f_tea = torch.randn(2, 600, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    background = f_tea[..., 0] < 0.3
    anchors = compute_background_anchors(f_tea, f_tea, background)
    for image in range(2):
        expected = literal.compute_background_anchors(f_tea[image].T.float(), background[image])
        torch.testing.assert_close(anchors[image].T.float(), expected, atol=0.05, rtol=0)


@given(st.integers(1, 4), st.integers(0, 99))
def test_log_odds_match_the_softmax(classes, seed):
    student = make_outputs(2, seed, classes)
    torch.testing.assert_close(student.log_odds, student.logits.softmax(1)[:, 1:].logit())


def make_saturated_outputs(*boxes):
    """Make full-size outputs with a logit of 40 inside `boxes` and -40 outside."""
    margin = 80 * make_targets(boxes, classes=1).box_masks - 40
    return NetworkOutputs(torch.cat([0 * margin, margin], dim=1).requires_grad_(), [], SIZE)


def test_saturated_false_positive_has_a_gradient():
    student = make_saturated_outputs((4, 6, 20, 18, 1))
    loss = AbsenceLoss()(student, None, make_targets([], classes=1))
    loss.backward()
    assert loss.item() == pytest.approx(40 * (12 / 24 + 16 / 32))
    assert student.logits.grad[0, 1].sum().item() == pytest.approx(12 / 24 + 16 / 32)


def test_projection_loss_penalizes_a_missed_object_that_ibox_accepts():
    boxes = [(0, 0, 8, 8, 1), (16, 0, 24, 8, 1), (0, 12, 8, 20, 1), (16, 12, 24, 20, 1)]
    targets, one_missed = make_targets(boxes, classes=1), make_saturated_outputs(*boxes[:3])
    assert IBoxLoss()(one_missed, None, targets) < 1e-6
    assert BoxProjectionLoss()(one_missed, None, targets).item() == pytest.approx(2 * 40 / 4)
    assert BoxProjectionLoss()(make_saturated_outputs(*boxes), None, targets) < 1e-6


def test_projection_loss_penalizes_foreground_outside_the_boxes():
    student, targets = (
        make_saturated_outputs(*CASES['diagonal']),
        make_targets(CASES['diagonal'][:1], classes=1),
    )
    expected = 40 * (10 / 24 + 14 / 32)
    assert BoxProjectionLoss()(student, None, targets).item() == pytest.approx(expected)
