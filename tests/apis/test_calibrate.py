import csv

import numpy as np
import pytest
import torch
from PIL import Image

from mmseg_iboxcla import Predictor
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.fileio.model_file import read_model_file, write_model_file
from tests.helpers import FIXTURE_MODEL, REPOSITORY, run_cli, run_tool, train_tiny_model

pytestmark = pytest.mark.slow

THRESHOLD_KEY = 'presence_head.threshold'
RECIPE = f"""
_base_ = {str(REPOSITORY / 'configs/iboxcla/demo.py')!r}
model = dict(presence_head=dict(type='ConfidenceHead', channels=32, depth=1))
"""


@pytest.fixture(scope='module')
def calibrated_run(tmp_path_factory, data_root, run_directory):
    """A one-epoch run whose classifier is biased to predict a region in every image."""
    root = tmp_path_factory.mktemp('calibrated')
    write_dataset(root / 'val', 30, seed=3, size=64)
    spec, weights = read_model_file(run_directory / 'model.safetensors')
    weights['decode_head.conv_seg.bias'][0] = -20
    write_model_file(root / 'initial.safetensors', spec, weights)
    (root / 'recipe.py').write_text(f'{RECIPE}load_from = {str(root / "initial.safetensors")!r}')
    options = dict(recipe=str(root / 'recipe.py'), val=root / 'val', epochs=1)
    train_tiny_model(data_root, root / 'run', **options)
    return root / 'run'


def read_threshold(path):
    return read_model_file(path)[1][THRESHOLD_KEY].item()


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_training_and_the_command_choose_the_same_threshold(calibrated_run, tmp_path):
    model, out = calibrated_run / 'model.safetensors', tmp_path / 'new.safetensors'
    result = run_cli('calibrate', model, calibrated_run.parent / 'val', '--out', out)
    assert result.status == 0
    assert 'fewer than 19 negative samples' in result.out
    assert read_threshold(out) == pytest.approx(read_threshold(model), abs=0.02)
    checkpoint = torch.load(calibrated_run / 'epoch_1.pth', weights_only=False)['state_dict']
    assert checkpoint[THRESHOLD_KEY].item() == read_threshold(model) != pytest.approx(0.1)


def test_calibration_changes_only_the_threshold(calibrated_run, data_root, tmp_path):
    model, out = calibrated_run / 'model.safetensors', tmp_path / 'new.safetensors'
    result = run_cli('calibrate', model, data_root / 'TestDataset', '--out', out)
    assert 'fewer than 19 objects' in result.out
    (spec, weights), (new_spec, new_weights) = read_model_file(model), read_model_file(out)
    assert new_weights.pop(THRESHOLD_KEY) <= 0.1
    del weights[THRESHOLD_KEY]
    assert new_spec == spec
    torch.testing.assert_close(new_weights, weights, rtol=0, atol=0)


def test_calibration_refuses_to_overwrite_and_needs_a_confidence_head(calibrated_run, data_root):
    model, data = calibrated_run / 'model.safetensors', data_root / 'TestDataset'
    assert 'overwritten' in run_cli('calibrate', model, data, '--out', model).err
    result = run_cli('calibrate', FIXTURE_MODEL, data, '--out', 'new.safetensors')
    assert 'no ConfidenceHead' in result.err


def test_suppressed_findings_are_counted_and_listed(calibrated_run, tmp_path):
    arguments = 'predict', calibrated_run / 'model.safetensors', calibrated_run.parent / 'val'
    run_cli(*arguments, '--out', tmp_path / 'all', '--presence', 0)
    confidences = [float(row['confidence']) for row in read_table(tmp_path / 'all/findings.csv')]
    threshold = np.mean(np.unique(confidences))
    result = run_cli(*arguments, '--out', tmp_path / 'some', '--presence', threshold)
    for name, is_kept in dict(findings=True, suppressed=False).items():
        actual = [float(row['confidence']) for row in read_table(tmp_path / f'some/{name}.csv')]
        assert actual == [value for value in confidences if (value >= threshold) == is_kept] != []
    assert f'{len(actual)} more fell under' in result.out


def test_onnx_export_has_the_confidences_and_the_threshold(calibrated_run, tmp_path):
    model, export = calibrated_run / 'model.safetensors', tmp_path / 'model.onnx'
    assert run_cli('export', model, '--out', export).status == 0
    predictors = Predictor(model, exact=True), Predictor(export)
    for path in sorted((calibrated_run.parent / 'val/images').iterdir())[:8]:
        expected, actual = (predictor(Image.open(path)) for predictor in predictors)
        np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-3)
        np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-3)


def test_two_ranks_calibrate_on_all_validation_images(calibrated_run, tmp_path):
    run_tool('train.py', calibrated_run / 'config.py', '--work-dir', tmp_path, world_size=2)
    model, out = tmp_path / 'model.safetensors', tmp_path / 'new.safetensors'
    result = run_cli('calibrate', model, calibrated_run.parent / 'val', '--out', out)
    counts = result.out.partition('It keeps ')[2].partition('\n')[0]
    assert counts in next(tmp_path.glob('*/*.log')).read_text()
    assert read_threshold(model) == pytest.approx(read_threshold(out), abs=0.02)
