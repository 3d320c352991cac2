"""Interrupted, resumed and multi-node runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmengine.runner import CheckpointLoader

import mmseg_iboxcla.plugin  # noqa: F401
from tests.engine.interrupted import train_until_event
from tests.helpers import REPOSITORY, find_free_port, run_ranks, run_tool, write_file

pytestmark = pytest.mark.slow

TINY = f"""_base_ = '{REPOSITORY}/configs/iboxcla/demo.py'
resize = dict(_base_.resize, scale=(64, 64))
model = dict(backbone=dict(channels=(8, 8, 8, 8), stem_width=8))
default_hooks = dict(teacher=dict(warmup=0))
pipeline = [*_base_.load_boxes, resize, *_base_.finish_training]
"""


@pytest.fixture(autouse=True)
def _set_environment(data_root, monkeypatch):
    settings = dict(DATA_ROOT=data_root, PYTHON=sys.executable, PORT=find_free_port())
    for name, value in dict(settings, PYTHONPATH=f'{REPOSITORY}:.', OMP_NUM_THREADS=1).items():
        monkeypatch.setenv(name, str(value))


def load_checkpoint(path):
    return CheckpointLoader.load_checkpoint(str(path), 'cpu')


# Each attempt resumes the previous one, and is interrupted at the n-th occurrence of its event.
ALL_EVENTS = [
    ('before_train', 1),
    ('writing .pth', 1),
    ('after_train_iter', 1),
    ('writing config.py', 1),
    ('before_val_iter', 1),
    ('writing .png', 1),
    ('replaced .pth', 1),
    ('before_train_iter', 2),
    ('writing .pth', 2),
    ('after_train_epoch', 1),
    ('writing last_checkpoint', 1),
    ('after_val_epoch', 1),
    ('before_train_epoch', 1),
    ('replaced .png', 1),
    ('after_train_iter', 3),
    ('after_val_iter', 1),
    ('after_train', 1),
    ('writing .safetensors', 1),
    ('replaced .safetensors', 1),
]
# Only rank 0 writes, so two ranks need one event per phase: step, save, validation and end.
PHASE_EVENTS = [
    ('after_train_iter', 1),
    ('writing .pth', 2),
    ('before_val_iter', 1),
    ('writing .safetensors', 1),
]


@pytest.mark.parametrize(
    ('world_size', 'signal_name', 'events', 'epochs'),
    [
        (1, 'SIGKILL', ALL_EVENTS, 7),
        (2, 'SIGKILL', PHASE_EVENTS, 3),
        (1, 'SIGTERM', [('writing last_checkpoint', 1)], 2),
        (1, 'SIGINT', [('writing .pth', 2)], 2),
    ],
)
def test_interrupted_run_resumes_to_identical_weights(world_size, signal_name, events, epochs):
    config = f"""{TINY}
train_dataloader = dict(batch_size={8 // world_size}, dataset=dict(pipeline=pipeline))
train_cfg = dict(max_epochs={epochs}, val_interval=1)
"""
    config_path = write_file(Path('config.py'), config)
    for event in events:
        assert run_ranks(
            world_size, train_until_event, config_path, 'resumed', *event, signal_name
        )[0]
        Path('resumed/interrupted').unlink()  # Fails if the attempt ended for another reason.
    work_dirs = 'resumed', 'uninterrupted'
    for work_dir in work_dirs:
        assert not any(run_ranks(world_size, train_until_event, config_path, work_dir))
    checkpoints = [load_checkpoint(f'{work_dir}/epoch_{epochs}.pth') for work_dir in work_dirs]
    states = [(item['state_dict'], item['optimizer']['state']) for item in checkpoints]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert len({Path(work_dir, 'model.safetensors').read_bytes() for work_dir in work_dirs}) == 1


PROBES = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class SaveGradient(Hook):
    def before_train_iter(self, runner, **_):
        for module in runner.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.eval()

        def save(optimizer, *_):
            gradients = [p.grad for group in optimizer.param_groups for p in group['params']]
            torch.save(gradients, f'gradient_{runner.world_size}_{runner.rank}.pt')

        runner.optim_wrapper.optimizer.register_step_pre_hook(save)
"""


def test_two_nodes_match_the_gradient_of_one_and_only_rank_0_writes(data_root):
    """The sampler alternates, so one rank has masks and boxes and the other negative samples."""
    for index in range(8):
        source = data_root / 'TrainDataset'
        write_file(Path(f'data/images/{index}.png'), size=(64, 64))
        mask = (source / 'masks/synthetic_0001.png').read_bytes()
        write_file(
            Path(f'data/masks/{index}.png'),
            torch.zeros(64, 64).byte().numpy() if index % 2 else mask,
        )
    write_file(Path('probes.py'), PROBES)
    config = f"""{TINY}
custom_imports = dict(imports=['mmseg_iboxcla.plugin', 'probes'])
custom_hooks = [dict(type='SaveGradient')]
model['student_view'] = dict(_delete_=True)
del pipeline[-3]
train_dataloader = dict(
    sampler=dict(shuffle=False),
    dataset=dict(data_root='data', holdout=0, mask_share=0.5, pipeline=pipeline),
)
optim_wrapper = dict(dtype='float32', clip_grad=None)
train_cfg = dict(max_epochs=1)
visualizer = dict(vis_backends=[dict(type='TensorboardVisBackend')])
default_hooks['logger'] = dict(interval=1)
"""
    config_path = write_file(Path('config.py'), config)
    nodes = [
        subprocess.Popen(
            [
                *('bash', REPOSITORY / 'tools/dist_train.sh', config_path, '1'),
                *('--work-dir', f'node_{rank}', '--cfg-options', 'train_dataloader.batch_size=4'),
            ],
            env=dict(os.environ, NNODES='2', NODE_RANK=str(rank)),
        )
        for rank in (0, 1)
    ]
    assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    run_tool('train.py', config_path, '--cfg-options', 'train_dataloader.batch_size=8')

    one, *two = (torch.load(f'gradient_{name}.pt') for name in ('1_0', '2_0', '2_1'))
    assert any(gradient.any() for gradient in one)
    torch.testing.assert_close(two, [one, one], rtol=1e-3, atol=1e-6)
    assert Path('node_0/model.safetensors').exists()
    assert b'loss_ibox' in next(Path('node_0').rglob('events.out.tfevents*')).read_bytes()
    assert not [path for path in Path('node_1').rglob('*') if path.is_file()]
