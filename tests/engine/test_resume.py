import shutil

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import CheckpointLoader

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla import train_model
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.atomic_write import lock_directory
from tests.engine.test_runner import build_runner, load_state
from tests.helpers import TINY_OVERRIDES, make_rectangle_mask, train_tiny_model, write_file

pytestmark = pytest.mark.slow


@pytest.fixture
def work_dir(run_directory, tmp_path):
    """A moved run that was interrupted after its first epoch."""
    ignore = shutil.ignore_patterns('epoch_2.pth', 'model.safetensors')
    return shutil.copytree(run_directory, tmp_path / 'run', ignore=ignore)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def assert_same_final_state(*directories):
    states = (load_state(directory / 'epoch_2.pth') for directory in directories)
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (dict(epochs=8), 'train_cfg.max_epochs was 2, and is now 8'),
        (dict(seed=1), 'randomness.seed was 0, and is now 1'),
        (dict(labels='points'), "was 'MaskToBox', and is now 'MaskToPoints'"),
        (dict(mask_share=0.5), 'mask_share was 0.0, and is now 0.5'),
        (dict(cfg_options=[*TINY_OVERRIDES, 'optim_wrapper.optimizer.lr=1']), 'optimizer.lr was'),
    ],
)
def test_resume_refuses_other_settings(changes, message, data_root, work_dir):
    expected = read_files(work_dir)
    with pytest.raises(UserError, match=message):
        train_tiny_model(data_root, work_dir, resume=True, **changes)
    assert read_files(work_dir) == expected


@pytest.mark.parametrize('has_summary', [True, False])
@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(seed=0, classes=2), r"classes was \['background', 'polyp'\], and is now .*class_2"),
        (dict(seed=5), 'checksum of the training images'),
    ],
)
def test_resume_refuses_other_data(settings, message, has_summary, work_dir, tmp_path):
    if not has_summary:  # As saved by release 0.1.0.
        checkpoint = CheckpointLoader.load_checkpoint(str(work_dir / 'epoch_1.pth'), 'cpu')
        del checkpoint['meta']['run_summary']
        torch.save(checkpoint, work_dir / 'epoch_1.pth')
    write_dataset(tmp_path / 'TrainDataset', 17, size=64, **settings)
    write_dataset(tmp_path / 'TestDataset', 4, size=64, **settings | dict(seed=9))
    with pytest.raises(UserError, match=message):
        train_tiny_model(tmp_path, work_dir, resume=True)


def test_resume_refuses_edited_labels(data_root, work_dir, tmp_path):
    data = shutil.copytree(data_root / 'TrainDataset', tmp_path / 'data')
    for path in sorted(data.glob('masks/*'))[:2]:
        write_file(path, make_rectangle_mask(size=(64, 64)))
    with pytest.raises(UserError, match='checksum of the training labels'):
        train_model(data, work_dir, resume=True)


def test_moved_data_resumes_with_the_saved_options(run_directory, data_root, work_dir, tmp_path):
    data = shutil.copytree(data_root / 'TrainDataset', tmp_path / 'data')
    train_model(data, work_dir, resume=True, cfg_options=['train_dataloader.num_workers=3'])
    assert_same_final_state(run_directory, work_dir)
    assert Config.fromfile(work_dir / 'config.py').train_dataloader.num_workers == 3


@pytest.mark.parametrize('has_later_checkpoint', [False, True])
def test_resume_continues_from_load_from(has_later_checkpoint, run_directory, tmp_path):
    if has_later_checkpoint:
        shutil.copy(run_directory / 'epoch_2.pth', tmp_path)
    load_from = str(run_directory / 'epoch_1.pth')
    build_runner(run_directory, tmp_path, resume=True, load_from=load_from).train()
    assert 'resumed epoch: 1,' in next(tmp_path.glob('*/*.log')).read_text()
    assert_same_final_state(run_directory, tmp_path)
    assert Config.fromfile(tmp_path / 'config.py').load_from is None


def test_fine_tuning_run_resumes_from_its_own_checkpoint(run_directory, tmp_path):
    load_from = str(run_directory / 'epoch_1.pth')
    build_runner(run_directory, tmp_path, load_from=load_from).train()
    expected = read_files(tmp_path)['model.safetensors']
    build_runner(tmp_path, tmp_path, resume=True).train()
    assert read_files(tmp_path)['model.safetensors'] == expected


def test_checkpoints_in_out_dir_are_protected_and_resumed(run_directory, tmp_path):
    options = {
        'default_hooks.checkpoint.out_dir': str(tmp_path / 'store'),
        'default_hooks.checkpoint.filename_tmpl': 'step_{:03d}.pth',
    }
    content = (run_directory / 'epoch_1.pth').read_bytes()
    path = write_file(tmp_path / 'store/run/step_001.pth', content)
    with pytest.raises(UserError, match='contains another run'):
        build_runner(run_directory, tmp_path / 'run', **options)
    build_runner(run_directory, tmp_path / 'run', resume=True, **options).train()
    assert path.read_bytes() == content
    assert path.with_name('step_002.pth').exists()


def test_second_run_in_one_directory_is_refused(run_directory, tmp_path):
    runner = build_runner(run_directory, tmp_path)
    with lock_directory(tmp_path), pytest.raises(UserError, match=r'another command.*--work-dir'):
        runner.train()
    shutil.copy(run_directory / 'model.safetensors', tmp_path)  # The first run has ended.
    with pytest.raises(UserError, match='contains another run'):
        runner.train()
