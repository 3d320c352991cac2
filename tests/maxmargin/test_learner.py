import json
from pathlib import Path

import numpy as np
import pytest
from mmengine.config import Config
from PIL import Image
from scipy.io import savemat
from scipy.optimize import minimize

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import SIFTFlowDataset
from mmseg_iboxcla.maxmargin import svm
from mmseg_iboxcla.maxmargin.assignment import Constraints
from mmseg_iboxcla.maxmargin.learner import LinearModel, run_alternation_round
from tests.helpers import REPOSITORY, make_rectangle_mask, run_cli, run_tool, write_file

CONFIGS = REPOSITORY / 'configs/maxmargin'
GRASS, COW, SKY = (0, 128, 0), (0, 0, 128), (128, 128, 128)
TINY = dict(type='ResNet', depth=18, base_channels=8, stem_channels=8, num_stages=1, strides=(1,))
TINY |= dict(dilations=(1,), out_indices=(0,), _delete_=True)


def test_model_step_minimizes_the_objective():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 2))
    targets = (x @ [1, 2] + rng.normal(size=30) > 1.5)[:, None]
    mu = (~targets).sum() / targets.sum()

    def compute_literal_objective(w):
        losses = (
            mu * max(0, 1 - (w[:2] @ p + w[2])) if h else max(0, 1 + w[:2] @ p + w[2])
            for p, h in zip(x, targets[:, 0], strict=True)
        )
        return w @ w / 2 + 0.3 * sum(losses)

    weights = svm.fit_weights(x, targets, 0.3, tolerance=1e-6)
    best = minimize(compute_literal_objective, np.zeros(3), method='Nelder-Mead', tol=1e-9).fun
    assert svm.compute_objective(x, targets, weights, 0.3) == pytest.approx(
        compute_literal_objective(weights[:, 0]), rel=1e-5
    )
    assert compute_literal_objective(weights[:, 0]) == pytest.approx(best, rel=1e-3)


def test_class_without_positives_is_never_predicted():
    targets = np.eye(3, dtype=bool)[[0, 1, 0, 1]]
    assert (
        svm.compute_scores(np.eye(4), svm.fit_weights(np.eye(4), targets, 1))[:, 2].tolist()
        == [-1] * 4
    )


@pytest.mark.parametrize('mode', ['one_against_all', 'ilt'])
def test_tags_and_unlabelled_images_recover_hidden_classes(mode):
    rng = np.random.default_rng(0)
    truth = [rng.choice(rng.permutation(5)[:2], 20) for _ in range(60)]
    features = [np.eye(8)[labels] + rng.normal(0, 0.15, (20, 8)) for labels in truth]
    constraints = [Constraints.from_tags(np.isin(range(5), labels), 20) for labels in truth[:40]]
    constraints += [Constraints.from_allowed_classes(np.ones((20, 5), bool))] * 10
    model = LinearModel(*(np.zeros(shape, np.float32) for shape in [8, (8, 8), (9, 5), (9, 5)]))
    model.fit_projection(features[:50])
    for first in (True, False):
        run_alternation_round(
            model, [model.embed_features(x) for x in features[:50]], constraints, 0.05, first
        )
    predicted = [model.predict(x, mode).argmax(1) for x in features[50:]]
    assert np.mean(np.array(predicted) == truth[50:]) > 0.95


@pytest.fixture(scope='module')
def msrc(tmp_path_factory):
    """MSRC-21's layout, with flat images of two of three classes each."""
    root, pairs = tmp_path_factory.mktemp('msrc'), [(GRASS, COW), (GRASS, SKY), (SKY, COW)]
    for index in range(18):
        edge = 28 + 2 * max(0, index // 3 - 3)  # A copy of a held-out image would not train.
        boxes = (0, 0, edge, 48), (edge, 0, 64, 48)
        mask = sum(map(make_rectangle_mask, boxes, pairs[index % 3]))
        write_file(root / f'Images/1_{index}_s.bmp', mask)
        mask[:, edge - 2 : edge + 2] = 0
        write_file(root / f'GroundTruth/1_{index}_s_GT.bmp', mask)
    for name, indices in dict(Train=range(12), Validation=(12, 13, 14), Test=(15, 16, 17)).items():
        write_file(root / f'{name}.txt', ''.join(f'1_{index}_s.bmp\r\n' for index in indices))
    return root


def write_tiny_config(directory, name='msrc21_tags'):
    text = f"_base_ = '{CONFIGS / name}.py'\nmodel = dict(backbone={TINY}, superpixels=20)"
    return write_file(directory / 'tiny.py', text)


@pytest.mark.parametrize('labels', ['tags', 'boxes', 'points', 'scribbles', 'masks'])
@pytest.mark.slow
def test_cli_trains_and_predicts_from_each_label_type(labels, msrc, tmp_path):
    recipe, run = write_tiny_config(tmp_path), tmp_path / 'run'
    options = '--labels', labels, '--cfg-options', 'train_cfg.transductive=True'
    result = run_cli('train', msrc, '--recipe', recipe, '--work-dir', run, *options)
    assert result.status == 0, result.err
    image = msrc / 'Images/1_15_s.bmp'
    assert run_cli('predict', run / 'model.safetensors', image, '--out', 'out').status == 0
    predicted = np.array(Image.open('out/masks/1_15_s.png').convert('RGB'))
    assert np.mean((predicted == np.array(Image.open(image))).all(2)) > 0.9
    assert 'no ONNX form' in run_cli('export', run / 'model.safetensors', '--out', 'a.onnx').err


@pytest.mark.slow
def test_mmseg_scripts_train_and_test_the_learner(msrc, tmp_path, monkeypatch):
    monkeypatch.setenv('DATA_ROOT', str(msrc))
    run = tmp_path / 'run'
    run_tool('train.py', write_tiny_config(tmp_path), '--work-dir', run)
    run_tool('test.py', run / 'config.py', run / 'epoch_2.pth', '--work-dir', 'a')
    assert json.loads(next(Path('a').glob('*/2*.json')).read_text())['aAcc'] > 95
    assert len(list(Path('work_dirs').glob('superpixel_cache/*/*.npz'))) == 9


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.slow
def test_siftflow_loads_and_trains(tmp_path, monkeypatch):
    from mmseg.registry import RUNNERS

    for index in range(6):
        write_file(tmp_path / f'Images/outdoor/coast_{index}.jpg')
        for kind in ('SemanticLabels', 'GeoLabels'):
            labels = make_rectangle_mask(value=1 + index % 2) + make_rectangle_mask(
                (40, 0, 64, 48), 33
            )
            savemat(write_file(tmp_path / f'{kind}/outdoor/coast_{index}.mat', ''), dict(S=labels))
    write_file(tmp_path / 'TestSet1.txt', 'outdoor\\coast_0.jpg\n')
    test = SIFTFlowDataset(str(tmp_path), 'test', pipeline=[dict(type='LoadLabels')])
    assert (len(test), len(test.metainfo['classes']), test.metainfo['classes'][32]) == (
        1,
        33,
        'window',
    )
    assert test[0]['gt_seg_map'][10, [0, 20, 50]].tolist() == [255, 0, 32]

    monkeypatch.setenv('DATA_ROOT', str(tmp_path))
    cfg = Config.fromfile(write_tiny_config(tmp_path, 'siftflow_tags'))
    cfg.work_dir = 'run'
    assert RUNNERS.build(cfg).train().weights[:-1, [0, 1, 32]].any()
