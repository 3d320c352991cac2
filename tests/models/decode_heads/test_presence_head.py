import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config

from mmseg_iboxcla.datasets import BoxToMask, PackWeakInputs
from mmseg_iboxcla.models import PresenceHead
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.postprocessing import suppress_foreground
from tests.helpers import REPOSITORY

# isort: split
from mmseg.registry import MODELS


@given(st.integers(2, 4), st.integers(0, 99))
def test_suppression_scales_foreground_probabilities_by_one_twentieth(classes, seed):
    logits = 9 * torch.randn(2, classes, 4, 5, generator=torch.Generator().manual_seed(seed))
    suppressed = suppress_foreground(logits, torch.tensor([True, False]).view(2, 1, 1, 1))
    torch.testing.assert_close(suppressed[0].softmax(0)[1:], logits[0].softmax(0)[1:] / 20)
    assert not suppressed[0].argmax(0).any()
    assert torch.equal(suppressed[1], logits[1])


@pytest.mark.parametrize(
    ('peak_weight', 'expected_is_suppressed'),
    [(0, [True, False, False]), (0.5, [False, True, False])],
)
def test_peak_weight_shifts_presence_logit(peak_weight, expected_is_suppressed):
    logits = torch.zeros(3, 3, 4, 4)
    logits[:, 2, 1, 1] = torch.tensor([12, 4, 8])
    outputs = NetworkOutputs(logits, [], (4, 4), torch.tensor([-1.0, 1, 1]).view(3, 1, 1, 1))
    confidence = PresenceHead([1]).compute_confidence(outputs, peak_weight)
    assert (confidence.flatten() < 0.5).tolist() == expected_is_suppressed


def test_new_head_accepts_every_image_and_detaches_the_backbone():
    levels = [torch.randn(2, width, 4, 4, requires_grad=True) for width in (3, 5, 7)]
    logits = PresenceHead([3, 5, 7])(levels)
    logits.sum().backward()
    assert logits.sigmoid().flatten().tolist() == pytest.approx([1, 1], abs=1e-3)
    assert all(level.grad is None for level in levels)


def make_sample(boxes):
    """Make a sample with `boxes`, or an unlabeled one for `None`."""
    results = dict(img=np.zeros((64, 64, 3), np.uint8))
    if boxes is not None:
        corners = np.float32(boxes).reshape(-1, 4)
        results.update(gt_bboxes=corners, gt_bboxes_labels=np.ones(len(corners), int))
    return PackWeakInputs()(BoxToMask()(results))['data_samples']


@pytest.fixture
def model(mmseg_scope):
    cfg = Config.fromfile(REPOSITORY / 'configs/iboxcla/demo.py').model
    head = dict(type='PresenceHead', loss_weight=1)
    return MODELS.build(dict(cfg, presence_head=head, student_view=None)).train()


def run_backward(model, images, boxes):
    """Return the losses, and the segmenter's gradients and buffers after one backward pass."""
    model = copy.deepcopy(model)
    losses = model.loss(images, [make_sample(corners) for corners in boxes])
    sum(losses.values()).backward()
    assert all(weight.grad is not None for weight in model.student.parameters())
    del model.presence_head
    gradients = [weight.grad * len(images) for weight in model.student.parameters()]
    return losses, gradients, list(model.student.buffers())


def test_negative_samples_train_only_the_presence_head(model):
    images = torch.randn(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    boxes = [[8, 8, 40, 30], None, [], []]
    losses, *with_negatives = run_backward(model, images, boxes)
    _, *without_negatives = run_backward(model, images[:2], boxes[:2])
    torch.testing.assert_close(with_negatives, without_negatives)
    initial_logit = torch.tensor(8.0)
    expected = (F.softplus(-initial_logit) + 2 * F.softplus(initial_logit)) / 4
    torch.testing.assert_close(losses['loss_presence'], expected)


def test_all_negative_batch_gives_the_segmenter_zero_gradients(model):
    _, gradients, _ = run_backward(model, torch.randn(2, 3, 64, 64), [[], []])
    assert not any(gradient.any() for gradient in gradients)


def test_negative_samples_train_the_segmenter_in_a_batch_with_tags(model):
    tagged, images = make_sample(None), torch.randn(2, 3, 64, 64)
    tagged.gt_tags = torch.tensor([True, True])
    assert model.loss(images, [tagged, make_sample([])])['loss_absence'] > 0
    assert model.loss(images, [make_sample([8, 8, 40, 30]), make_sample([])])['loss_absence'] == 0
