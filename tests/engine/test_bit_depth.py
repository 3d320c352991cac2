from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine.config import Config
from PIL import Image

from mmseg_iboxcla import Predictor, train_model
from mmseg_iboxcla.compat import image_loading
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.fileio.images import read_image
from tests.helpers import FIXTURE_MODEL, TINY_OVERRIDES, run_cli, write_file

DIM = np.random.default_rng(0).integers(4000, size=(64, 64), dtype=np.uint16)


def assert_same_logits(predictor, image, expected):
    assert np.array_equal(predictor(image).logits, predictor(expected.astype(np.uint8)).logits)


def test_format_1_model_scales_each_image_by_its_own_depth():
    path, predictor = write_file(Path('a.png'), DIM), Predictor(FIXTURE_MODEL)
    for image in (path, Image.open(path), DIM):
        assert_same_logits(predictor, image, DIM // 16)
    assert 'own bit depth' in run_cli('predict', FIXTURE_MODEL, path, '--out', 'out').err


@pytest.mark.slow
def test_training_stores_one_scale_that_every_loader_uses(monkeypatch):
    write_dataset(Path('data'), 10, seed=0, size=64)
    for index, path in enumerate(sorted(Path('data/images').iterdir())):
        cv2.imwrite(path, read_image(path).astype(np.uint16) * (32 if index % 2 else 8))
    depths = set()

    def record_depth(path, bit_depth):
        depths.add(bit_depth)
        return read_image(path, bit_depth)

    monkeypatch.setattr(image_loading, 'read_image', record_depth)
    train_model(Path('data'), Path('run'), recipe='demo', epochs=1, cfg_options=TINY_OVERRIDES)
    assert depths == {14}
    assert Config.fromfile('run/config.py').test_pipeline[0].bit_depth == 14
    path, predictor = write_file(Path('a.png'), DIM), Predictor('run/model.safetensors')
    for image in (path, Image.open(path)):
        assert_same_logits(predictor, image, DIM // 64)
    bright = write_file(Path('b.png'), DIM * 16)
    assert_same_logits(predictor, bright, np.minimum(DIM // 4, 255))
    assert 'clipped' in run_cli('predict', 'run/model.safetensors', bright, '--out', 'out').err
