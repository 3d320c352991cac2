import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from scipy import ndimage

from mmseg_iboxcla.datasets import BoxToMask, PackWeakInputs
from mmseg_iboxcla.inference.prediction import Prediction
from mmseg_iboxcla.models import ConfidenceHead
from mmseg_iboxcla.models.decode_heads.confidence_head import propagate_region_maximum
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.postprocessing import suppress_foreground
from mmseg_iboxcla.structures.loss_targets import LossTargets
from tests.helpers import REPOSITORY

SIZE = (64, 64)
BOX = [8, 8, 24, 24]


def make_sample(boxes=None, **labels):
    results = dict(img=np.zeros((*SIZE, 3), np.uint8), **labels)
    if boxes is not None:
        bboxes = np.float32(boxes).reshape(-1, 4)
        results.update(gt_bboxes=bboxes, gt_bboxes_labels=np.ones(len(bboxes), int))
    return PackWeakInputs()(BoxToMask()(results))['data_samples']


def make_two_region_outputs(first_logit, second_logit):
    """Predict one region in `BOX` and one far from it, with these confidence logits."""
    logits, presence = torch.zeros(1, 2, *SIZE), torch.full((1, 1, *SIZE), -30.0)
    logits[:, 1] = -30
    logits[:, 1, 8:24, 8:24] = logits[:, 1, 48:56, 40:56] = 30
    presence[..., 6:26, 6:26], presence[..., 40:, 32:] = first_logit, second_logit
    return NetworkOutputs(logits, [], SIZE, presence)


@given(st.integers(0, 999))
def test_propagation_equals_connected_component_maxima(seed):
    rng = np.random.default_rng(seed)
    values, mask = rng.uniform(0.01, 1, (20, 24)), rng.random((20, 24)) < 0.25
    ids, count = ndimage.label(mask, np.ones((3, 3)))
    maxima = np.append(0, ndimage.maximum(values, ids, range(1, count + 1)))
    actual = propagate_region_maximum(*(torch.from_numpy(x)[None, None] for x in (values, mask)))
    np.testing.assert_array_equal(actual[0, 0], np.where(mask, maxima[ids], values))


def test_each_region_is_kept_or_suppressed_by_its_own_confidence():
    outputs = make_two_region_outputs(2.0, -1.0)
    confidence = ConfidenceHead([4], 2).compute_confidence(outputs, peak_weight=0)
    logits = suppress_foreground(outputs.logits, confidence < 0.5)
    maps = dict(logits=logits, raw_logits=outputs.logits, confidence=confidence)
    arrays = {name: tensor[0].numpy() for name, tensor in maps.items()}
    prediction = Prediction(shape=SIZE, classes=['background', 'polyp'], **arrays)
    assert prediction.findings == [('polyp', *BOX, 256, pytest.approx(0.8808, abs=1e-4))]
    expected = ('polyp', 40, 48, 56, 56, 128, pytest.approx(0.2689, abs=1e-4))
    assert prediction.suppressed_findings == [expected]
    assert prediction.mask.sum() == 256


def test_loss_is_the_cross_entropy_of_the_true_and_the_false_region():
    head, outputs = ConfidenceHead([4], 2, loss_weight=1), make_two_region_outputs(2.0, -1.0)
    mask = np.zeros(SIZE, np.uint8)
    mask[8:24, 8:24] = 1
    true_loss, false_loss = F.softplus(torch.tensor([-2.0, -1.0])).tolist()
    for sample in (make_sample(BOX), make_sample(gt_seg_map=mask)):
        targets = LossTargets.from_data_samples([sample], torch.device('cpu'))
        assert head.loss(outputs, targets).item() == pytest.approx(true_loss + false_loss, abs=1e-4)
    unlabeled = LossTargets.from_data_samples([make_sample()], torch.device('cpu'))
    assert head.loss(outputs, unlabeled) == 0


@pytest.fixture
def model(mmseg_scope):
    from mmseg.registry import MODELS

    cfg = Config.fromfile(REPOSITORY / 'configs/iboxcla/demo.py').model
    head = dict(type='ConfidenceHead', channels=32, depth=1)
    return MODELS.build(dict(cfg, presence_head=head, negative_weight=0)).train()


@pytest.mark.parametrize('negative_weight', [0, 1])
def test_negative_weight_decides_whether_negative_samples_train_the_decoder(model, negative_weight):
    model.negative_weight = negative_weight
    losses = model.loss(torch.randn(2, 3, *SIZE), [make_sample([]), make_sample([])])
    sum(losses.values()).backward()
    assert all(weight.grad is not None for weight in model.student.parameters())
    assert model.presence_head.classifier.weight.grad.any()
    assert model.decode_head.conv_seg.weight.grad.any() == bool(negative_weight)


def test_negative_samples_always_train_the_decoder_beside_tags(model):
    samples = [make_sample(gt_tags=np.ones(2, bool)), make_sample([])]
    assert model.loss(torch.randn(2, 3, *SIZE), samples)['loss_absence'] > 0


def test_presence_setting_overrides_the_stored_threshold(model):
    model.eval().presence_head.threshold.fill_(0.999)
    overridden = copy.deepcopy(model)
    overridden.override_test_cfg(dict(presence=0))
    images = torch.randn(1, 3, *SIZE)
    expected = overridden.encode_decode(images).softmax(1)[:, 1] / 20
    torch.testing.assert_close(model.encode_decode(images).softmax(1)[:, 1], expected)
