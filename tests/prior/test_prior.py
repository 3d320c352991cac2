"""The SAM prior, with a small, randomly initialized SAM 2."""

import numpy as np
import pytest
import torch

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import BoxToPrior, WeakDataset
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models.losses import MaskLoss, PriorLoss
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.prior.box_masks import compose_class_mask, threshold_box_probabilities
from mmseg_iboxcla.prior.sam import BoxPrompter
from mmseg_iboxcla.structures.geometry import fill_boxes
from mmseg_iboxcla.structures.loss_targets import LossTargets
from tests.helpers import REPOSITORY, run_cli, train_tiny_model, write_file


@pytest.fixture(scope='module')
def sam(tmp_path_factory):
    from transformers import Sam2Config, Sam2Model

    backbone = dict(
        model_type='sam2_hiera_det_model',
        hidden_size=8,
        embed_dim_per_stage=[8, 16, 32, 64],
        blocks_per_stage=[1, 1, 1, 1],
        global_attention_blocks=[],
    )
    vision = dict(backbone_config=backbone, backbone_channel_list=[64, 32, 16, 8])
    directory = tmp_path_factory.mktemp('sam')
    torch.manual_seed(0)
    Sam2Model(Sam2Config(vision_config=vision)).save_pretrained(directory)
    return str(directory)


def test_certainty_scales_with_row_and_column_coverage():
    probability = np.zeros((10, 20))
    probability[:5, :16] = 0.9
    assert threshold_box_probabilities(probability).certainty == pytest.approx(0.9 * 0.5 * 0.8)


def test_higher_probability_wins_an_overlap():
    maps = np.full((4, 4), 0.9), np.full((4, 4), 0.6)
    mask, _ = compose_class_mask(maps, np.array([[0, 0, 4, 4], [2, 0, 6, 4]]), [1, 2], (4, 7))
    assert mask.tolist() == [[1, 1, 1, 1, 2, 2, 0]] * 4


@pytest.mark.slow
def test_prompts_yield_maps_of_their_box_sizes(sam):
    boxes = np.array([[n, 2, 2 * n + 3, 30] for n in range(20)], np.float32)
    maps = BoxPrompter(sam, 64)(np.zeros((40, 50, 3), np.uint8), boxes)
    assert [probability.shape for probability in maps] == [(28, n + 3) for n in range(20)]


@pytest.mark.slow
def test_unavailable_weights_are_reported():
    with pytest.raises(UserError, match=r'no/such could not be loaded.*huggingface'):
        BoxPrompter('no/such')


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.slow
def test_prior_is_within_its_boxes_and_cached_by_boxes(sam, tmp_path):
    def load_sample(*steps):
        prior = BoxToPrior(sam, 64, tmp_path / 'cache')
        load = [dict(type=name) for name in ('LoadImageFromFile', 'LoadLabels', *steps)]
        pipeline = [*load, prior, dict(type='RandomFlipTurn')]
        return WeakDataset(str(tmp_path / 'data'), pipeline=pipeline)[0], 'prompter' in vars(prior)

    write_dataset(tmp_path / 'data', 1, seed=1, size=64, masks=False)
    (first, prompted), (second, prompted_again) = load_sample(), load_sample()
    assert (prompted, prompted_again, load_sample('LoosenBoxes')[1]) == (True, False, True)
    assert first['gt_prior'].sum() == second['gt_prior'].sum() > 0
    boxes = fill_boxes(first['gt_bboxes'], first['gt_bboxes_labels'], 1, (64, 64))[0]
    assert not first['gt_prior'][~boxes].any()


def test_prior_loss_weights_each_sample_and_decreases_with_a_teacher():
    student = NetworkOutputs(torch.randn(2, 2, 4, 4), [], (8, 8))
    prior, weights = torch.randint(2, (2, 8, 8)), torch.tensor([0.8, 0.1])
    targets = LossTargets(prior=prior, prior_weights=weights)
    mask_losses = MaskLoss().compute_sample_losses(student, None, LossTargets(masks=prior))
    expected = (0.8 * mask_losses[0] + 0.1 * mask_losses[1]) / 2
    torch.testing.assert_close(PriorLoss()(student, None, targets), expected)
    torch.testing.assert_close(PriorLoss(0.25)(student, student, targets), expected / 4)


@pytest.mark.slow
def test_prior_loss_changes_the_trained_weights(sam, data_root, tmp_path):
    config = f"""_base_ = '{REPOSITORY}/configs/iboxcla/demo.py'
model = dict(losses=dict(prior=dict(type='PriorLoss')), box_tolerance=0.2)
steps = [dict(type='BoxToPrior', model='{sam}', size=64), _base_.resize, *_base_.finish_training]
train_dataloader = dict(dataset=dict(pipeline=[*_base_.load_boxes, *steps]))
"""
    recipe = str(write_file(tmp_path / 'prior.py', config))
    classifiers = []
    for weight in (0, 1):
        overrides = [f'model.losses.prior.loss_weight={weight}']
        runner = train_tiny_model(
            data_root, tmp_path / str(weight), recipe=recipe, epochs=1, cfg_options=overrides
        )
        assert (runner.message_hub.get_info('curves')['loss_prior'][1] > 0) == bool(weight)
        classifiers.append(runner.model.decode_head.conv_seg.weight)
    assert not torch.equal(*classifiers)


@pytest.mark.slow
def test_label_needs_no_trained_model(sam, tmp_path):
    write_dataset(tmp_path / 'boxes', 3, seed=3, size=64, classes=2, masks=False)
    result = run_cli('label', tmp_path / 'boxes', '--out', tmp_path / 'out', '--sam', sam)
    assert result.status == 0, result.err
    assert len(list(tmp_path.glob('out/masks/*.png'))) == 3
    assert len((tmp_path / 'out/review.csv').read_text().splitlines()) == 4
