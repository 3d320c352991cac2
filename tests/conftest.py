import gc
import os
import shutil

import pytest
from hypothesis import settings

from tests.helpers import disable_config_formatting, train_tiny_model

os.environ['HF_HUB_OFFLINE'] = '1'
settings.register_profile('quick', max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile('quick')
disable_config_formatting()


def pytest_collection_finish():
    # mmengine runs `gc.collect()` for each dataset, which takes 0.25 s over the imported modules.
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # Otherwise triton reports its objects as leaked at exit.


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp('cwd'))


@pytest.fixture
def mmseg_scope():
    from mmengine.registry import DefaultScope

    import mmseg_iboxcla.plugin  # noqa: F401

    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


@pytest.fixture(scope='session')
def data_root(tmp_path_factory):
    """PraNet's layout, whose two test sets share their file names, and a tiny LDPolypVideo."""
    from mmseg_iboxcla.demo.frames import write_dataset

    root = tmp_path_factory.mktemp('polyp')
    write_dataset(root / 'TrainDataset', 17, seed=0, size=64)
    write_dataset(root / 'TestDataset/A', 3, seed=1, size=80)
    write_dataset(root / 'TestDataset/B', 2, seed=2, size=48)
    for video in '123':
        for kind in ('Images', 'Annotations'):
            (root / 'LDPolypVideo' / kind / video).mkdir(parents=True)
        image = root / f'TrainDataset/images/synthetic_000{video}.png'
        shutil.copy(image, root / f'LDPolypVideo/Images/{video}/0001.png')
        (root / f'LDPolypVideo/Annotations/{video}/0001.txt').write_text('1\n8 8 40 30\n')
    return root


@pytest.fixture(scope='session')
def run_directory(tmp_path_factory, data_root):
    """The work directory of a finished two-epoch run."""
    work_dir = tmp_path_factory.mktemp('run')
    train_tiny_model(data_root, work_dir)
    return work_dir
