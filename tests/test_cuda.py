"""The CUDA path. These are skipped without a GPU."""

import sys

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla import Predictor
from mmseg_iboxcla.fileio.model_file import read_model_file
from tests.helpers import (
    REPOSITORY,
    TINY_OVERRIDES,
    find_free_port,
    run_subprocess,
    train_tiny_model,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU'),
]

DEMO = REPOSITORY / 'configs/iboxcla/demo.py'


@pytest.mark.parametrize(
    'option', ['optim_wrapper.dtype=float16', 'optim_wrapper.dtype=auto', 'compile=True']
)
def test_mixed_precision_and_compile_train(option, data_root, tmp_path):
    train_tiny_model(data_root, tmp_path, cfg_options=[*TINY_OVERRIDES, option])
    _, weights = read_model_file(tmp_path / 'model.safetensors')
    assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.mark.usefixtures('mmseg_scope')
def test_losses_do_not_synchronize_with_the_device(data_root, monkeypatch):
    from mmseg.registry import DATASETS, MODELS

    monkeypatch.setenv('DATA_ROOT', str(data_root))
    cfg = Config.fromfile(REPOSITORY / 'configs/iboxcla/all_labels.py')
    cfg.model.losses.projection, cfg.model.box_tolerance = dict(type='BoxProjectionLoss'), 0.2
    model, dataset = MODELS.build(cfg.model).cuda(), DATASETS.build(cfg.train_dataloader.dataset)
    batch = model.data_preprocessor(pseudo_collate(list(dataset)), True)
    torch.cuda.set_sync_debug_mode('error')
    try:
        with torch.autocast('cuda'):
            losses = model(**batch, mode='loss')
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert 0 < sum(losses.values()) < 20


@pytest.mark.parametrize('exact', [True, False])
def test_predictions_agree_with_the_cpu(exact, run_directory, data_root):
    model, image = (
        run_directory / 'model.safetensors',
        next(data_root.glob('TestDataset/A/images/*')),
    )
    expected = Predictor(model, 'cpu', exact=True)(image).probabilities
    actual = Predictor(model, 'cuda', exact)(image).probabilities
    np.testing.assert_allclose(actual, expected, atol=1e-3 if exact else 0.05)


def test_nccl_launch(data_root, tmp_path, monkeypatch):
    for name, value in dict(
        DATA_ROOT=data_root, PYTHON=sys.executable, PORT=find_free_port()
    ).items():
        monkeypatch.setenv(name, str(value))
    arguments = torch.cuda.device_count(), '--work-dir', tmp_path
    options = '--cfg-options', 'train_cfg.max_epochs=1', 'train_dataloader.batch_size=2'
    run_subprocess('bash', REPOSITORY / 'tools/dist_train.sh', DEMO, *arguments, *options)
    assert (tmp_path / 'model.safetensors').exists()
