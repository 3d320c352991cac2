import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import CheckpointLoader

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import sources
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.engine import WeakRunner
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.model_file import read_model_file
from tests.helpers import run_cli, train_tiny_model, write_file


def load_state(path):
    checkpoint = CheckpointLoader.load_checkpoint(str(path), 'cpu')
    return checkpoint['state_dict'], checkpoint['optimizer']['state']


def build_runner(run_directory, work_dir, **options):
    cfg = Config.fromfile(run_directory / 'config.py')
    cfg.merge_from_dict(dict(work_dir=str(work_dir), **options))
    return WeakRunner.from_cfg(cfg)


@pytest.mark.slow
def test_run_writes_its_files_and_the_student_weights(run_directory):
    assert {'config.py', 'model.safetensors', 'progress.png', 'epoch_2.pth'} <= {
        path.name for path in run_directory.iterdir()
    }
    weights, _ = load_state(run_directory / 'epoch_2.pth')
    student = {name: value for name, value in weights.items() if not name.startswith('teacher.')}
    torch.testing.assert_close(
        read_model_file(run_directory / 'model.safetensors')[1], student, rtol=0, atol=0
    )


@pytest.mark.slow
def test_teacher_copies_during_first_epoch_then_averages(run_directory, tmp_path):
    runner = build_runner(run_directory, tmp_path, **{'default_hooks.teacher.decay': 0.9})
    expected = {}

    class Oracle(Hook):
        def after_train_iter(self, runner, **_):
            teacher = runner.model.teacher.state_dict()
            for name, value in runner.model.student.state_dict().items():
                if value.is_floating_point():
                    expected[name] = (
                        0.9 * expected[name] + 0.1 * value if runner.epoch else value + 0
                    )
                    torch.testing.assert_close(teacher[name], expected[name])

    runner.register_hook(Oracle(), 'LOWEST')
    runner.train()
    assert any('running_var' in name for name in expected)


@pytest.mark.slow
def test_resumed_run_matches_uninterrupted_run(run_directory, tmp_path):
    shutil.copy(run_directory / 'epoch_1.pth', tmp_path)
    write_file(tmp_path / 'last_checkpoint', '')
    build_runner(run_directory, tmp_path, resume=True).train()
    torch.testing.assert_close(
        *(load_state(f / 'epoch_2.pth') for f in (run_directory, tmp_path)), rtol=0, atol=0
    )


@pytest.mark.slow
def test_existing_run_is_not_overwritten_and_resuming_it_changes_nothing(
    run_directory, data_root, tmp_path
):
    copy = shutil.copytree(run_directory, tmp_path / 'run')
    with pytest.raises(UserError, match='contains another run'):
        train_tiny_model(data_root, copy)
    train_tiny_model(data_root, copy, resume=True)
    for name in ('model.safetensors', 'epoch_2.pth', 'progress.png'):
        assert (copy / name).read_bytes() == (run_directory / name).read_bytes()


@pytest.mark.slow
def test_failed_save_keeps_the_previous_checkpoint(run_directory, tmp_path, monkeypatch):
    def raise_disk_full(self, content, path):
        write_file(tmp_path / path, content[:100])
        raise OSError(28, 'No space left on device')

    shutil.copy(run_directory / 'epoch_1.pth', tmp_path)
    monkeypatch.setattr('mmengine.fileio.LocalBackend.put', raise_disk_full)
    with pytest.raises(OSError, match='No space'):
        build_runner(run_directory, tmp_path, resume=True).train()
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_1.pth']
    assert load_state(tmp_path / 'epoch_1.pth')[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ('key', 'value', 'message'),
    [
        ('model.decode_head.num_classes', 4, 'got 4. Set num_classes=2'),
        ('default_hooks.teacher', dict(_delete_=True, type='EmptyCacheHook'), 'Add EMATeacherHook'),
    ],
)
def test_inconsistent_setup_is_rejected_before_writing_the_config(
    key, value, message, run_directory, tmp_path
):
    with pytest.raises(UserError, match=message):
        build_runner(run_directory, tmp_path, **{key: value}).train()
    assert not (tmp_path / 'config.py').exists()


@pytest.mark.slow
def test_run_parses_each_source_once(run_directory, data_root, tmp_path, monkeypatch):
    parse = mock.Mock(wraps=sources.read_annotations)
    monkeypatch.setattr(sources, 'read_annotations', parse)
    train_tiny_model(data_root, tmp_path / 'api', epochs=1)
    assert [Path(call.args[0]).name for call in parse.mock_calls] == ['TrainDataset', 'TestDataset']
    parse.reset_mock()
    build_runner(run_directory, tmp_path / 'runner', **{'train_cfg.max_epochs': 1}).train()
    assert len(parse.mock_calls) == len({str(call.args[0]) for call in parse.mock_calls}) > 0


@pytest.mark.slow
def test_three_classes_from_boxes_with_negatives_and_fine_tuning(run_directory, tmp_path):
    write_dataset(tmp_path / 'boxes', 12, seed=0, size=64, classes=3, masks=False)
    for index in range(3):
        write_file(tmp_path / f'empty/{index}.jpg')
    result = run_cli(
        *('train', tmp_path / 'boxes', '--work-dir', tmp_path / 'run', '--recipe', 'demo'),
        *('--negatives', tmp_path / 'empty', '--ratio', 3, '--ratio', 1, '--epochs', 1),
        *('--cfg-options', f'load_from={run_directory}/model.safetensors'),
        *('--cfg-options', 'model.presence_head.type=PresenceHead'),
    )
    assert result.status == 0, result.err
    assert 'validated against weak labels: boxDice' in result.err
    spec, _ = read_model_file(tmp_path / 'run/model.safetensors')
    assert spec.classes == ['background', 'class_1', 'class_2', 'class_3']


@pytest.mark.slow
def test_saved_config_is_a_recipe_for_the_same_run(run_directory, data_root, tmp_path):
    train_tiny_model(data_root, tmp_path, recipe=str(run_directory / 'config.py'))
    first, second = (
        Config.fromfile(directory / 'config.py').to_dict()
        for directory in (run_directory, tmp_path)
    )
    assert first | dict(work_dir=str(tmp_path)) == second


def test_train_validates_the_data_first(tmp_path):
    write_dataset(tmp_path, 3, seed=0, size=64)
    write_file(tmp_path / 'masks/synthetic_0001.png', size=(9, 9))
    write_file(tmp_path / 'images/synthetic_0002.png', b'')
    result = run_cli('train', tmp_path, '--work-dir', tmp_path / 'run')
    assert 'synthetic_0001.png: the label is for 9x9' in result.err
    assert 'synthetic_0002.png: the image cannot be read' in result.err
    assert not (tmp_path / 'run').exists()


@pytest.mark.parametrize('labels', ['scribbles', 'points', 'tags'])
@pytest.mark.slow
def test_weak_labels_and_unlabelled_images_train(labels, data_root, tmp_path):
    unlabelled = tmp_path / 'unlabelled'
    for name in 'abc':
        write_file(unlabelled / f'{name}.png')
    options = dict(labels=labels, unlabelled=unlabelled, epochs=1)
    runner = train_tiny_model(data_root, tmp_path / 'run', **options)
    curves = {name: points[1] for name, points in runner.message_hub.get_info('curves').items()}
    assert len(runner.train_dataloader.dataset) == 16 + 3
    assert curves['loss_ibox'] == 0
    assert (curves['loss_tag'] > 0, curves['loss_mask'] > 0) == (labels == 'tags', labels != 'tags')


@pytest.mark.slow
def test_non_finite_loss_stops_the_run_before_the_step(run_directory, tmp_path):
    runner = build_runner(
        run_directory, tmp_path, **{'model.losses.ibox.loss_weight': float('nan')}
    )
    with pytest.raises(UserError, match=r'not finite on .*synthetic_\d+\.png'):
        runner.train()
    assert all(weight.isfinite().all() for weight in runner.model.parameters())


@pytest.mark.slow
def test_non_finite_weights_are_not_saved(run_directory, tmp_path):
    runner = build_runner(run_directory, tmp_path, **{'train_dataloader.batch_size': 16})
    runner.model.decode_head.conv_seg.bias.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(UserError, match='diverged'):
        runner.train()
    assert not [*tmp_path.glob('*.pth'), *tmp_path.glob('*.safetensors')]


@pytest.mark.slow
def test_compiled_run_matches_eager_run(run_directory, tmp_path):
    from torch._dynamo.utils import counters

    counters.clear()
    build_runner(run_directory, tmp_path, compile=dict(backend='eager')).train()
    assert counters['stats']['unique_graphs']
    torch.testing.assert_close(
        load_state(tmp_path / 'epoch_2.pth'), load_state(run_directory / 'epoch_2.pth')
    )


def test_override_without_its_flag_is_reported(data_root):
    result = run_cli('train', data_root / 'TrainDataset', '--cfg-options', 'a=1', 'b=2')
    assert result.status == 1
    assert '--cfg-options b=2' in result.err
