import pytest
from mmengine.optim import build_optim_wrapper
from torch import nn

from tests.helpers import REPOSITORY

pytestmark = pytest.mark.usefixtures('mmseg_scope')


def get_settings_by_name(model, optimizer):
    names = {parameter: name for name, parameter in model.named_parameters()}
    return {
        names[parameter]: (group['lr'], group['weight_decay'])
        for group in optimizer.param_groups
        for parameter in group['params']
        if parameter.requires_grad
    }


def test_parameters_with_equal_settings_share_one_group():
    backbone = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model = nn.ModuleDict(dict(backbone=backbone, norm=nn.LayerNorm(2), head=nn.Linear(2, 2)))
    cfg = dict(
        constructor='GroupedOptimWrapperConstructor',
        optimizer=dict(type='SGD', lr=2, weight_decay=3),
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25)), norm_decay_mult=0),
    )
    optimizer = build_optim_wrapper(model, cfg).optimizer
    expected = {'backbone': (0.5, 3), 'norm': (2, 0), 'head': (2, 3)}
    assert [len(group['params']) for group in optimizer.param_groups] == [4, 2, 2]
    assert get_settings_by_name(model, optimizer) == {
        name: expected[name.split('.')[0]] for name, _ in model.named_parameters()
    }


def test_layer_decay_schedule_sets_the_learning_rate_of_each_block():
    from mmengine.config import Config

    blocks = nn.ModuleList(nn.Linear(2, 2) for _ in range(12))
    backbone = nn.ModuleDict(dict(model=nn.ModuleDict(dict(blocks=blocks))))
    model = nn.ModuleDict(dict(backbone=backbone, decode_head=nn.Linear(2, 2)))
    cfg = Config.fromfile(REPOSITORY / 'configs/_base_/schedules/cosine_layer_decay.py')
    cfg.optim_wrapper.optimizer.fused = False
    settings = get_settings_by_name(model, build_optim_wrapper(model, cfg.optim_wrapper).optimizer)
    rates = [settings[f'backbone.model.blocks.{index}.weight'][0] for index in range(12)]
    assert rates == pytest.approx([6e-5 * 0.85**depth for depth in reversed(range(12))])
    assert settings['decode_head.weight'][0] == pytest.approx(2e-3)
