"""Files saved by release 0.1.0 must load and behave as they did. See fixtures/README.md."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mmseg_iboxcla import Predictor
from mmseg_iboxcla.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
FIXTURE_DIRECTORY = REPOSITORY / 'tests/fixtures/release_0_1'
IMAGE_PATHS = sorted(FIXTURE_DIRECTORY.glob('images/*.png'))
# The expected probabilities are stored as float16, whose rounding error is up to 2.5e-4.
TOLERANCE = 1e-3


def predict_images(model_path, **test_cfg):
    predictor = Predictor(model_path, device='cpu', exact=True, **test_cfg)
    return [predictor(path) for path in IMAGE_PATHS]


def load_expected_outputs(name):
    with np.load(FIXTURE_DIRECTORY / f'expected/{name}.npz') as arrays:
        return dict(arrays)


def assert_probabilities_match(predictions, expected):
    probabilities = [prediction.probabilities for prediction in predictions]
    np.testing.assert_allclose(probabilities, expected['probabilities'], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    'file_name',
    [
        'token_neck_presence.safetensors',
        'token_neck_presence.onnx',
        'token_neck_unfold.safetensors',
        'rfb_neck.safetensors',
        'max_margin.safetensors',
    ],
)
def test_model_file_predicts_the_stored_outputs(file_name):
    predictions = predict_images(FIXTURE_DIRECTORY / file_name)
    expected = load_expected_outputs(Path(file_name).stem)
    assert_probabilities_match(predictions, expected)
    np.testing.assert_array_equal([result.mask for result in predictions], expected['masks'])

    expected_findings = json.loads(expected['findings'].item())
    assert any(expected_findings)
    for prediction, image_findings in zip(predictions, expected_findings, strict=True):
        for finding, fields in zip(prediction.findings, image_findings, strict=True):
            actual = {name: getattr(finding, name) for name in fields}
            assert actual == pytest.approx(fields, abs=1e-4)


@pytest.mark.parametrize(
    ('test_cfg', 'expected_has_findings'),
    [
        ({}, [True, False, False, True]),
        (dict(presence=0), [True, False, True, True]),
        (dict(peak_weight=0), [True, False, True, True]),
    ],
)
def test_stored_presence_settings_suppress_findings(test_cfg, expected_has_findings):
    predictions = predict_images(FIXTURE_DIRECTORY / 'token_neck_presence.safetensors', **test_cfg)
    assert [bool(prediction.findings) for prediction in predictions] == expected_has_findings


def run_train_script():
    runpy.run_path(str(REPOSITORY / 'tools/train.py'), run_name='__main__')


def run_cli():
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert not exit_info.value.code


@pytest.mark.parametrize(
    ('run_command', 'command_line'),
    [
        (run_train_script, 'train.py run/config.py --resume'),
        (run_cli, 'iboxcla train data --val val --recipe run/config.py --epochs 40 --resume'),
    ],
    ids=['script', 'cli'],
)
@pytest.mark.skipif(torch.cuda.is_available(), reason="requires the CPU's random numbers")
@pytest.mark.slow
def test_resumed_run_matches_uninterrupted_run(run_command, command_line, tmp_path, monkeypatch):
    for name in ('run', 'data', 'val'):
        shutil.copytree(FIXTURE_DIRECTORY / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    Path('run/config.py.txt').rename('run/config.py')
    monkeypatch.setattr(sys, 'argv', [*command_line.split(), '--work-dir', 'run'])
    run_command()

    (log_path,) = Path('run').glob('*/*.log')
    assert 'resumed epoch: 36, iter: 108' in log_path.read_text()
    predictions = predict_images('run/model.safetensors')
    assert_probabilities_match(predictions, load_expected_outputs('resumed'))
