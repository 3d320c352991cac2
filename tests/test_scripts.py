"""mmseg's own scripts and APIs, and the launchers, on our configs."""

import json
import os
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import CheckpointLoader

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla import Predictor
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.fileio.model_file import read_model_file
from tests.helpers import (
    FIXTURE_MODEL,
    REPOSITORY,
    run_cli,
    run_script,
    run_subprocess,
    run_tool,
    write_file,
)

MMSEG_TOOLS = files('mmseg') / '.mim/tools'
DEMO = REPOSITORY / 'configs/iboxcla/demo.py'
SHORT_RUN_OVERRIDES = [
    'train_dataloader.batch_size=4',
    'train_cfg.max_epochs=2',
    'default_hooks.teacher.warmup=0',
]


@pytest.fixture(autouse=True)
def _set_environment(data_root, monkeypatch):
    monkeypatch.setenv('DATA_ROOT', str(data_root))
    monkeypatch.setenv('PYTHON', sys.executable)
    monkeypatch.setenv('LOCAL_RANK', '0')


@pytest.fixture
def model_arguments():
    """A config and the trained fixture model, as arguments of `test.py`."""
    spec, _ = read_model_file(FIXTURE_MODEL)
    size = dict(type='Resize', scale=tuple(spec.size), keep_ratio=False, interpolation='area')
    config = f"""_base_ = '{DEMO}'
model = {spec.model}
test_pipeline = [_base_.load_image, {size}, *_base_.finish_testing]
tta_pipeline = [_base_.load_image, {size}, _base_.flip_views]
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
"""
    return write_file(Path('config.py').absolute(), config), FIXTURE_MODEL


def run_mmseg_script(script, *arguments):
    run_script(MMSEG_TOOLS / script, *arguments)


def read_metrics(work_dir):
    return json.loads(next(work_dir.glob('*/2*.json')).read_text())


@pytest.mark.slow
def test_stock_train_with_amp_and_resume_in_a_new_process(tmp_path):
    arguments = [
        DEMO,
        '--work-dir',
        tmp_path,
        '--amp',
        '--resume',
        '--cfg-options',
        *SHORT_RUN_OVERRIDES,
    ]
    first = run_subprocess(
        sys.executable, MMSEG_TOOLS / 'train.py', *arguments, 'optim_wrapper.type=OptimWrapper'
    )
    assert 'Nothing to resume' in first
    (tmp_path / 'epoch_2.pth').unlink()
    run_mmseg_script('train.py', *arguments)
    assert sorted(path.name for path in tmp_path.glob('*.pth')) == ['epoch_1.pth', 'epoch_2.pth']
    model = tmp_path / 'config.py', tmp_path / 'model.safetensors'
    run_mmseg_script('test.py', *model, '--work-dir', tmp_path / 'test')
    assert 0 <= read_metrics(tmp_path / 'test')['mDice'] <= 1


@pytest.mark.slow
def test_stock_test_agrees_with_predict_and_score(model_arguments, data_root, tmp_path):
    options = '--work-dir', tmp_path / 'test', '--out', 'out', '--show-dir', 'shown'
    run_subprocess(sys.executable, MMSEG_TOOLS / 'test.py', *model_arguments, *options)
    tested, truth = read_metrics(tmp_path / 'test'), data_root / 'TestDataset'
    run_cli('predict', FIXTURE_MODEL, truth, '--out', 'predicted', '--probabilities')
    scored = json.loads(run_cli('score', 'predicted', truth, '--json').out)
    assert tested['mDice'] > 0.3
    for key in ('mDice', 'mIoU', 'Dice'):
        assert tested[key] == pytest.approx(scored[key], abs=0.002)
    assert tested['A/mDice'] == pytest.approx(scored['datasets']['A']['mDice'], abs=0.002)
    assert tested['pooled/mDice'] > 100 * tested['mDice']
    saved = json.loads(run_cli('score', 'out', truth, '--json').out)
    assert (saved['Dice'], saved['F1']) == pytest.approx((tested['Dice'], tested['F1']))
    assert len([n for _, _, names in os.walk('shown') for n in names if n.endswith('.png')]) == 5


@pytest.mark.slow
def test_tta_scores_merged_views_and_keeps_the_saved_config(
    model_arguments, run_directory, tmp_path
):
    for name, flags in dict(plain=[], tta=['--tta']).items():
        run_mmseg_script('test.py', *model_arguments, '--work-dir', tmp_path / name, *flags)
    plain, tta = read_metrics(tmp_path / 'plain'), read_metrics(tmp_path / 'tta')
    assert 0 < abs(tta['mDice'] - plain['mDice']) < 0.1
    copy = shutil.copytree(run_directory, tmp_path / 'run')
    run_mmseg_script(
        'test.py', copy / 'config.py', copy / 'epoch_2.pth', '--work-dir', copy, '--tta'
    )
    assert (copy / 'config.py').read_text() == (run_directory / 'config.py').read_text()


@pytest.mark.slow
def test_mmseg_inference_apis_agree_with_the_predictor(model_arguments, data_root):
    from mmseg.apis import MMSegInferencer, inference_model, init_model

    config, weights = map(str, model_arguments)
    path = str(data_root / 'TestDataset/A/images/synthetic_0000.png')
    expected = Predictor(weights, exact=True)(path).mask
    model = init_model(config, weights, device='cpu')
    masks = [
        inference_model(model, x).pred_sem_seg.data[0] for x in (path, read_image(path)[..., ::-1])
    ]
    masks.append(MMSegInferencer(config, weights, device='cpu')(path)['predictions'])
    assert expected.any()
    assert all(np.mean(np.asarray(mask) != expected) < 0.001 for mask in masks)


SAVE_EACH_RANK = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class SaveEachRank(Hook):
    def after_train(self, runner):
        torch.save(runner.model.module.teacher.state_dict(), f'teacher_{runner.rank}.pt')
"""


@pytest.mark.slow
def test_two_processes_end_with_equal_teachers(tmp_path):
    """Masks and boxes are mixed in batches of one, so ranks often have different label types."""
    write_file(Path('probe.py'), SAVE_EACH_RANK)
    config = f"""_base_ = '{DEMO}'
custom_imports = dict(imports=['mmseg_iboxcla.plugin', 'probe'])
custom_hooks = [dict(type='SaveEachRank')]
model = dict(decode_head=dict(norm_cfg=dict(type='SyncBN')))
train_dataloader = dict(dataset=dict(mask_share=0.5))
"""
    config_path = write_file(tmp_path / 'config.py', config)
    options = '--cfg-options', *SHORT_RUN_OVERRIDES, 'train_dataloader.batch_size=1'
    run_tool('train.py', config_path, '--work-dir', tmp_path / 'run', *options, world_size=2)
    first, second = (torch.load(f'teacher_{rank}.pt') for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    weights = CheckpointLoader.load_checkpoint(str(tmp_path / 'run/epoch_2.pth'))['state_dict']
    name = 'decode_head.conv_seg.weight'
    assert torch.equal(weights[f'teacher.{name}'], first[name])
    assert not torch.equal(weights[name], first[name])
    saved = Config.fromfile(tmp_path / 'run/config.py', import_custom_modules=False)
    assert saved.launcher == 'none'  # Required to reuse it in a single process.


@pytest.mark.slow
def test_distributed_testing_scores_and_draws_each_image_once(model_arguments, tmp_path):
    directories = tmp_path / 'one', tmp_path / 'two'
    single_options, distributed_options = (
        ('--work-dir', directory, '--show-dir', directory) for directory in directories
    )
    # New processes, because an existing visualizer would keep its output directory.
    run_tool('test.py', *model_arguments, *single_options)
    run_tool('test.py', *model_arguments, *distributed_options, world_size=2)
    one, two = map(read_metrics, directories)
    for key in ('mDice', 'A/mDice', 'F1', 'pooled/mIoU'):
        assert two[key] == pytest.approx(one[key], abs=1e-4)
    one, two = (sorted(path.name for path in directory.rglob('*.png')) for directory in directories)
    assert two == one != []


def test_dist_test_script_passes_its_arguments_to_torchrun(tmp_path, monkeypatch):
    python = write_file(tmp_path / 'python', '#!/bin/sh\nprintf "%s\\n" "$@"')
    python.chmod(0o755)
    monkeypatch.setenv('PYTHON', str(python))
    script = REPOSITORY / 'tools/dist_test.sh'
    lines = run_subprocess('bash', script, 'a b.py', 'c.pth', 2, '--tta').splitlines()
    assert {'torch.distributed.run', '--nproc-per-node=2'} <= set(lines)
    expected = [str(REPOSITORY / 'tools/test.py'), 'a b.py', 'c.pth', '--tta']
    assert lines[-6:] == [*expected, '--launcher', 'pytorch']


def test_slurm_script_preserves_its_arguments(tmp_path, monkeypatch):
    write_file(tmp_path / 'srun', '#!/bin/sh\nprintf "%s\\n" "$@"').chmod(0o755)
    monkeypatch.setenv('PATH', f'{tmp_path}:{os.environ["PATH"]}')
    monkeypatch.setenv('GPUS', '2')
    lines = run_subprocess(
        'bash', REPOSITORY / 'tools/slurm_train.sh', 'gpu', 'job', 'a b.py', '--amp'
    )
    assert lines.splitlines()[-4:] == ['a b.py', '--amp', '--launcher', 'slurm']
    assert {'--partition=gpu', '--ntasks=2', '--gres=gpu:2'} <= set(lines.splitlines())
