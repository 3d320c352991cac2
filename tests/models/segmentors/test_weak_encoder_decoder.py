import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import BoxToMask, BoxToPrior, PackWeakInputs
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models import IBoxCLAHead, TimmBackbone, TokenNeck, WeakEncoderDecoder
from tests.helpers import REPOSITORY

# isort: split
from mmseg.registry import DATASETS, MODELS

CONFIGS = REPOSITORY / 'configs/iboxcla'
pytestmark = pytest.mark.usefixtures('mmseg_scope')
# Fewer or narrower layers of the same architecture, by the prefix of the model name or type.
SMALL_BACKBONES = {
    'pvt': dict(depths=(1, 1, 1, 1), embed_dims=(8, 16, 40, 64)),
    'vit': dict(embed_dim=48),
    'resnet18': dict(layers=(1, 1, 1, 1), channels=(8, 16, 32, 64)),
    'ResNetV1c': dict(stem_channels=8, base_channels=8),
    'SwinTransformer': dict(embed_dims=24, depths=(2, 2, 2, 2)),
    'mmpretrain.ConvNeXt': dict(arch=dict(depths=[1, 1, 1, 1], channels=[8, 16, 32, 64])),
}


def shrink_backbone(backbone):
    for prefix, options in SMALL_BACKBONES.items():
        if backbone.get('model_name', backbone.type).startswith(prefix):
            backbone.update(options)


def build_model(name='demo', **changes):
    return MODELS.build(dict(Config.fromfile(CONFIGS / f'{name}.py').model, **changes))


@pytest.mark.parametrize('path', sorted(CONFIGS.rglob('*.py')), ids=lambda path: path.stem)
@pytest.mark.slow
def test_every_config_takes_a_training_step(path, data_root, monkeypatch):
    def fill_each_box(image, boxes):
        return [np.ones((y2 - y1, x2 - x1)) for x1, y1, x2, y2 in boxes.astype(int)]

    monkeypatch.setattr(BoxToPrior, 'prompter', staticmethod(fill_each_box))
    monkeypatch.setenv('DATA_ROOT', str(data_root))
    cfg = Config.fromfile(path)
    for step in cfg.train_dataloader.dataset.pipeline:
        step.update({key: (64, 64) for key in ('scale', 'size') if key in step})
    shrink_backbone(cfg.model.backbone)
    dataset, model = DATASETS.build(cfg.train_dataloader.dataset), MODELS.build(cfg.model)
    initial_weight = model.decode_head.conv_seg.weight.clone()
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    monkeypatch.setattr(wrapper, 'zero_grad', lambda: None)
    losses = model.train_step(pseudo_collate([dataset[0], dataset[-1]]), wrapper)
    assert 0 < losses['loss'] < 20
    assert not torch.equal(initial_weight, model.decode_head.conv_seg.weight)
    # DDP would hang on a trainable parameter that gets no gradient.
    assert not [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None]
    assert (model.teacher is not None) == any(cfg.model.losses.get(name) for name in ('cla', 'px'))


@pytest.mark.parametrize('path', sorted(CONFIGS.glob('backbones/*.py')), ids=lambda p: p.stem)
def test_backbone_configs_change_only_the_backbone(path):
    swapped, paper = (Config.fromfile(p).model for p in (path, CONFIGS / 'paper.py'))
    assert swapped.pop('backbone') != paper.pop('backbone')
    assert swapped == paper


def test_paper_network_has_the_published_shapes():
    model = build_model(
        'paper',
        backbone=dict(type='TimmBackbone', model_name='pvt_v2_b2', **SMALL_BACKBONES['pvt']),
    ).eval()
    with torch.no_grad():
        levels = model.extract_feat(torch.zeros(1, 3, 352, 352))
    assert [tuple(level.shape[1:]) for level in levels] == [(32, s, s) for s in (88, 44, 22, 11)]
    assert model.decode_head(levels).shape == (1, 2, 88, 88)


@pytest.mark.parametrize('multiply', [True, False])
def test_head_accepts_odd_sizes(multiply):
    levels = [torch.rand(2, 32, side, side + 1) for side in (25, 13, 7, 4)]
    assert IBoxCLAHead(4, multiply=multiply)(levels).shape == (2, 4, 25, 26)


def test_timm_swin_outputs_are_channels_first():
    backbone = TimmBackbone('swin_tiny_patch4_window7_224', depths=(1, 1, 1, 1), embed_dim=24)
    assert backbone(torch.zeros(1, 3, 224, 224))[0].shape == (1, 24, 56, 56)


def test_missing_pretrained_weights_raise_with_the_remedy():
    with pytest.raises(UserError, match=r'timm/resnet10t.*pretrained=FILE'):
        TimmBackbone('resnet10t').init_weights()


def test_pretrained_weights_load_from_a_local_file(tmp_path):
    import timm
    from safetensors.torch import save_file

    source = timm.create_model('resnet10t')
    save_file(source.state_dict(), tmp_path / 'weights.safetensors')
    backbone = TimmBackbone('resnet10t', pretrained=str(tmp_path / 'weights.safetensors'))
    backbone.init_weights()
    assert torch.equal(backbone.net.layer1[0].conv1.weight, source.layer1[0].conv1.weight)


def test_teacher_is_a_frozen_copy_of_the_student():
    model = build_model()
    model.init_weights()
    model.train()
    torch.testing.assert_close(model.teacher.state_dict(), model.student.state_dict())
    assert not any(module.training for module in model.teacher.modules())
    assert not any(parameter.requires_grad for parameter in model.teacher.parameters())


@pytest.mark.parametrize('network', ['student', 'teacher'])
def test_predict_with_selects_the_network(network):
    model = build_model(predict_with=network).eval()
    model.teacher.decode_head.conv_seg.bias.data += 1000
    assert (model(torch.zeros(1, 3, 64, 64)).min() > 500) == (network == 'teacher')


def test_weights_of_another_model_are_rejected():
    from mmengine.runner import load_state_dict

    other = build_model(backbone=dict(type='TimmBackbone', model_name='resnet10t'))
    with pytest.raises(UserError, match='another model'):
        load_state_dict(build_model(), other.state_dict())


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (
            dict(
                decode_head=dict(type='IBoxCLAHead', num_classes=2, out_channels=1, threshold=0.5)
            ),
            'out_channels must be at least 2, got 1',
        ),
        (dict(predict_with='both'), "predict_with must be 'student' or 'teacher', got 'both'"),
        (dict(box_tolerance=0.5), r'box_tolerance must be in \[0, 0.5\), got 0.5'),
        (dict(negative_weight=-1), 'negative_weight must be at least 0, got -1'),
        (dict(test_cfg=dict(temperature=0)), 'temperature must be above 0, got 0'),
    ],
)
def test_invalid_argument_is_rejected(changes, message):
    with pytest.raises(UserError, match=message):
        build_model(**changes)


def test_overridden_extract_feat_serves_the_student_and_the_teacher():
    backbones, features, head_inputs = [], [], []

    class DoubledFeatures(WeakEncoderDecoder):
        def extract_feat(self, inputs):
            backbones.append(self.backbone)
            features.append([2 * level for level in super().extract_feat(inputs)])
            return features[-1]

    model = build_model(type=DoubledFeatures, predict_with='teacher')
    for head in (model.teacher.decode_head, model.decode_head):
        head.register_forward_pre_hook(lambda _, arguments: head_inputs.append(arguments[0]))
    results = dict(
        img=np.zeros((64, 64, 3), np.uint8),
        gt_bboxes=np.float32([[8, 8, 40, 30]]),
        gt_bboxes_labels=np.ones(1, int),
    )
    sample = PackWeakInputs()(BoxToMask()(results))['data_samples']
    images = torch.randn(2, 3, 64, 64)
    model.loss(images, [sample, sample])
    model.eval().encode_decode(images)
    assert backbones == [model.teacher.backbone, model.backbone, model.teacher.backbone]
    assert list(map(id, head_inputs)) == list(map(id, features))


@pytest.mark.parametrize('classes', [2, 5])
def test_new_head_has_a_low_foreground_prior_and_positive_margins(classes):
    torch.manual_seed(0)
    head = IBoxCLAHead(classes)
    head.init_weights()
    typical = head.conv_seg(torch.full((1, 32, 1, 1), 0.4)).softmax(1)
    assert typical[0, 0].item() == pytest.approx(0.95, abs=1e-4)
    margins = head.conv_seg.weight[1:] - head.conv_seg.weight[:1]
    assert (margins.clamp_min(0).sum(1) > 2).all()


@pytest.mark.parametrize('sides', [(5, 5, 5, 5), (20, 10, 5, 3)], ids=['ViT', 'pyramid'])
def test_unfold_is_initialized_to_plain_interpolation(sides):
    plain, unfolding = (TokenNeck([6] * 4, 8, unfold=unfold) for unfold in (False, True))
    unfolding.load_state_dict(plain.state_dict(), strict=False)
    levels = [torch.rand(2, 6, side, side) for side in sides]
    assert [level.shape[2] for level in unfolding(levels)] == [20, 10, 5]
    torch.testing.assert_close(unfolding(levels), plain(levels))
