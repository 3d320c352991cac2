"""Distributed training on CPUs, under launchers other than torchrun."""

import os
from pathlib import Path

import pytest
import torch

from tests.helpers import REPOSITORY, run_ranks, run_script

LAUNCHER_VARIABLES = dict(
    slurm=('SLURM_PROCID', 'SLURM_LOCALID', 'SLURM_NTASKS'),
    mpi=('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_LOCAL_RANK', 'OMPI_COMM_WORLD_SIZE'),
)


def train_with_launcher(launcher):
    """Replace torchrun's environment variables with those of `launcher`, and train."""
    values = [os.environ.pop(name) for name in ('RANK', 'LOCAL_RANK', 'WORLD_SIZE')]
    os.environ.update(zip(LAUNCHER_VARIABLES[launcher], values, strict=True))
    os.environ['SLURM_NODELIST'] = 'localhost'
    set_device = torch.cuda.set_device
    run_script(
        *(REPOSITORY / 'tools/train.py', REPOSITORY / 'configs/iboxcla/demo.py'),
        *('--launcher', launcher, '--work-dir', 'run'),
        *('--cfg-options', 'train_cfg.max_epochs=1', 'train_dataloader.batch_size=4'),
    )
    assert torch.distributed.get_world_size() == 2
    assert torch.cuda.set_device is set_device


@pytest.mark.slow
@pytest.mark.parametrize('launcher', LAUNCHER_VARIABLES)
def test_two_cpu_ranks_train(launcher, data_root, monkeypatch):
    monkeypatch.setenv('DATA_ROOT', str(data_root))
    assert run_ranks(2, train_with_launcher, launcher) == [0, 0]
    assert Path('run/model.safetensors').exists()
