"""The rules that the outputs of `predict`, `label`, `export` and `similarity` share."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmseg_iboxcla import Predictor
from mmseg_iboxcla.demo.frames import generate_frame, write_dataset
from mmseg_iboxcla.fileio.atomic_write import lock_directory
from mmseg_iboxcla.fileio.model_file import read_model_file, write_model_file
from mmseg_iboxcla.fileio.output_directory import JOURNAL_NAME, OutputDirectory
from tests.helpers import FIXTURE_MODEL, run_cli, write_file

IMAGE_COUNT = 5


def read_tree(root, pattern='[!.]*'):
    paths = filter(Path.is_file, Path(root).rglob(pattern))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def run_command(command, out='out', model=FIXTURE_MODEL, *options):
    inputs = (model, 'data/images') if command == 'predict' else ('data', '--model', model)
    return run_cli(command, *inputs, '--out', out, *options)


def write_frame(path, seed):
    return write_file(Path(path), generate_frame(np.random.default_rng(seed))[0])


@pytest.fixture(params=['predict', 'label'])
def command(request):
    write_dataset(Path('data'), IMAGE_COUNT, seed=3, size=64, masks=False)
    return request.param


def test_interrupted_command_continues_to_the_same_outputs(command, monkeypatch):
    finish_task, resize, resized = OutputDirectory.finish_task, Predictor.resize, []

    def finish_two_tasks(self, task):
        if len(self.tasks) == 2:
            raise KeyboardInterrupt
        finish_task(self, task)

    assert run_command(command, 'expected').status == 0
    with monkeypatch.context() as patch:
        patch.setattr(OutputDirectory, 'finish_task', finish_two_tasks)
        assert run_command(command).status != 0
    with Path('out', JOURNAL_NAME).open('a') as journal:
        journal.write('\n{"finished": {"ke')
    monkeypatch.setattr(Predictor, 'resize', lambda *args: resized.append(1) or resize(*args))
    assert run_command(command).status == 0
    assert len(resized) == IMAGE_COUNT - 2
    assert read_tree('out').keys() == read_tree('expected').keys()
    for file, content in read_tree('expected').items():
        if not file.endswith(('.csv', '.json')):  # Confidences vary slightly with the batch size.
            assert read_tree('out')[file] == content
        assert read_tree('out')[file].count(b'synthetic') == content.count(b'synthetic')


def test_full_disk_names_the_file_and_leaves_no_partial_one(command, monkeypatch):
    write_bytes = Path.write_bytes

    def fail_once(path, content):
        if path.match('masks/*0002.png'):
            path.touch()
            raise OSError(errno.ENOSPC, 'No space left on device')
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, 'write_bytes', fail_once)
        result = run_command(command)
    assert result.status == 1
    assert 'out/masks/synthetic_0002.png' in result.err
    assert all(read_tree('out/masks', '*').values())
    assert run_command(command).status == 0
    assert len(read_tree('out/masks', '*')) == IMAGE_COUNT


def test_edited_mask_is_kept_until_it_is_deleted(command):
    assert run_command(command).status == 0
    mask = Path('out/masks/synthetic_0001.png')
    edited = write_file(mask).read_bytes()
    Path('out/overlays', mask.name).unlink()
    assert run_command(command).status == 0
    assert Path('out/overlays', mask.name).exists()
    write_file(Path('data/images', mask.name), generate_frame(np.random.default_rng(5), size=64)[0])
    result = run_command(command)
    assert (result.status, mask.read_bytes()) == (1, edited)
    assert f'{mask}: this file has your changes' in result.err
    mask.unlink()
    assert run_command(command).status == 0
    assert mask.exists()


def test_other_model_and_concurrent_command_are_refused(command):
    spec, weights = read_model_file(FIXTURE_MODEL)
    write_model_file('other.safetensors', spec, {key: 2 * value for key, value in weights.items()})
    assert run_command(command).status == 0
    expected = read_tree('out', '*')
    assert 'model was' in run_command(command, 'out', 'other.safetensors').err
    if command == 'predict':
        assert 'exact was False' in run_command(command, 'out', FIXTURE_MODEL, '--exact').err
    with lock_directory('out'):
        assert 'another command' in run_command(command).err
    assert read_tree('out', '*') == expected
    assert run_command(command, 'out', shutil.copy(FIXTURE_MODEL, 'copy.safetensors')).status == 0


def test_later_inputs_are_added_to_earlier_results():
    def predict(path, seed):
        return run_cli('predict', FIXTURE_MODEL, write_frame(path, seed), '--out', 'out')

    assert predict('monday/a.png', 5).status == 0
    first = read_tree('out')
    assert predict('monday/a.jpg', 5).status == 0
    assert 'under the same name' in predict('tuesday/a.png', 6).err
    second = read_tree('out')
    assert second['masks/a.png'] == first['masks/a.png']
    assert 'masks/a.jpg.png' in second
    assert second['findings.csv'].startswith(first['findings.csv'] + b'a.jpg')
    write_file(Path('out/suppressed.csv'), 'reviewed')
    write_file(Path('out/findings.csv'), 'reviewed')
    assert 'findings.csv: this file has your changes' in predict('b.png', 5).err
    assert read_tree('out')['findings.csv'] == read_tree('out')['suppressed.csv'] == b'reviewed'


@pytest.mark.slow
@pytest.mark.parametrize('seed', range(3))
def test_no_command_changes_a_file_that_it_did_not_write(seed):
    rng, root = np.random.default_rng(seed), Path.cwd()
    write_dataset(Path('data'), 2, seed=seed, size=64, masks=False)
    image = 'data/images/synthetic_0000.png'
    tables = 'findings.csv', 'suppressed.csv', 'review.csv', 'annotations.json', 'map.png'
    maps = [f'{kind}/synthetic_0000.png' for kind in ('masks', 'overlays', 'probabilities')]
    user_files, success_count = read_tree(root), 0
    for step in range(16):
        out = rng.choice(['a', 'b', 'a/masks', 'data/images', '.'], p=[0.35, 0.35, 0.1, 0.1, 0.1])
        success_count += not [
            lambda out: run_command('predict', out),
            lambda out: run_command('predict', out, FIXTURE_MODEL, '--probabilities'),
            lambda out: run_command('label', out),
            lambda out: run_cli('similarity', FIXTURE_MODEL, image, '--out', f'{out}/map.png'),
        ][rng.integers(4)](out).status
        assert user_files.items() <= read_tree(root).items()
        edited = f'{rng.choice(["a", "b"])}/{rng.choice([*tables, *maps])}'
        user_files[edited] = write_file(Path(edited), f'edit {step}').read_bytes()
    assert success_count


@pytest.mark.slow
def test_export_refuses_to_replace_another_file():
    path = write_file(Path('a.onnx'), 'earlier')
    assert 'pass --overwrite' in run_cli('export', FIXTURE_MODEL, '--out', path).err
    assert read_tree('.', '*') == {'a.onnx': b'earlier'}


def test_similarity_replaces_other_content_only_on_request():
    command = 'similarity', FIXTURE_MODEL, write_frame('a.png', 5), '--out', 'b.png'
    assert [run_cli(*command).status for _ in range(2)] == [0, 0]
    assert 'pass --overwrite' in run_cli(*command, '--point', '1,1').err
    assert run_cli(*command, '--point', '1,1', '--overwrite').status == 0
