import re
from functools import reduce

import pytest

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.apis.recipes import load_recipe
from mmseg_iboxcla.engine.config_overrides import merge_overrides
from mmseg_iboxcla.errors import UserError
from tests.helpers import REPOSITORY, run_script


@pytest.mark.parametrize(
    ('template', 'mistyped', 'expected'),
    [
        ('{}.batch_size', 'train_dataloder', 'train_dataloader'),
        ('{}', 'load_form', 'load_from'),
        ('train_dataloader.{}', 'pin_memroy', 'pin_memory'),
        ('train_dataloader.dataset.{}', 'hold_out', 'holdout'),
        ('train_dataloader.dataset.pipeline.4.{}', 'zom', 'zoom'),
        ('model.{}', 'tolerance', 'box_tolerance'),
        ('model.test_cfg.{}', 'presense', 'presence'),
        ('model.student_view.{}', 'jiter', 'jitter'),
        ('model.backbone.{}', 'pretrainde', 'pretrained'),
        ('model.losses.{}.loss_weight', 'ibx', 'ibox'),
        ('model.losses.ibox.{}', 'weight', 'loss_weight'),
        ('default_hooks.{}.interval', 'checkpiont', 'checkpoint'),
        ('default_hooks.checkpoint.{}', 'savebest', 'save_best'),
        ('optim_wrapper.optimizer.{}', 'beta', 'betas'),
        ('optim_wrapper.clip_grad.{}', 'maxnorm', 'max_norm'),
        ('param_scheduler.1.{}', 't_max', 'T_max'),
        ('train_cfg.{}', 'epochs', 'max_epochs'),
        ('randomness.{}', 'sed', 'seed'),
    ],
)
def test_mistyped_key_is_refused_with_the_nearest_key(template, mistyped, expected):
    with pytest.raises(UserError, match=f'nearest key is {re.escape(template.format(expected))}$'):
        merge_overrides(load_recipe('fast'), {template.format(mistyped): 1})


@pytest.mark.parametrize(
    ('key', 'message'),
    [
        ('data_root', 'has no effect'),
        ('zoom.size', 'has no effect'),
        ('param_scheduler.9.end', 'does not fit'),
        ('param_scheduler.end', 'does not fit'),
        ('train_cfg.max_epochs.value', 'does not fit'),
    ],
)
def test_key_that_cannot_apply_is_refused(key, message):
    with pytest.raises(UserError, match=message):
        merge_overrides(load_recipe('fast'), {key: 1})


def test_valid_keys_that_the_recipe_omits_are_merged():
    keys = """
        load_from compile find_unused_parameters auto_scale_lr.enable log_processor.window_size
        randomness.deterministic train_dataloader.pin_memory val_dataloader.num_workers
        train_dataloader.dataset.indices train_dataloader.sampler.round_up train_cfg.val_begin
        model.box_tolerance model.test_cfg.presence model.test_cfg.stride model.teacher_view.blur
        model.backbone.drop_path_rate model.backbone.pretrained model.decode_head.dropout_ratio
        model.data_preprocessor.pad_val model.losses.tag.loss_weight model.losses.cla
        default_hooks.timer default_hooks.checkpoint.out_dir default_hooks.teacher.priority
        optim_wrapper.accumulative_counts optim_wrapper.loss_scale optim_wrapper.optimizer.eps
        optim_wrapper.paramwise_cfg.custom_keys.neck.lr_mult param_scheduler.1.T_max
        test_evaluator.output_dir test_evaluator.metrics.2.nan_to_num visualizer.save_dir"""
    overrides = dict.fromkeys(keys.split(), 1)
    overrides |= {'model.losses.extra.loss_weight': 2, 'model.losses.extra.type': 'MaskLoss'}
    cfg = load_recipe('fast')
    merge_overrides(cfg, overrides)
    for key, expected in overrides.items():
        names = [int(name) if name.isdigit() else name for name in key.split('.')]
        assert reduce(lambda node, name: node[name], names, cfg) == expected


@pytest.mark.parametrize('arguments', [['train.py'], ['test.py', 'model.safetensors']])
def test_tools_refuse_a_mistyped_key(arguments, monkeypatch):
    monkeypatch.setenv('LOCAL_RANK', '0')
    with pytest.raises(UserError, match=r'nearest key is model\.test_cfg\.presence'):
        run_script(
            *(REPOSITORY / 'tools' / arguments[0], REPOSITORY / 'configs/iboxcla/demo.py'),
            *(*arguments[1:], '--cfg-options', 'model.test_cfg.presense=0.9'),
        )
