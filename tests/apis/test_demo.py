import pytest

from mmseg_iboxcla.apis.demo import run_demo
from mmseg_iboxcla.fileio.images import read_image
from tests.helpers import run_cli, write_file


@pytest.mark.slow
def test_demo_trains_without_masks_and_writes_its_image(tmp_path):
    image_path, scores = run_demo(tmp_path, frame_count=48, epochs=1)
    assert not (tmp_path / 'data/train/masks').exists()
    assert 0.7 < scores['Filled boxes']['Dice'] < 0.9
    assert scores['Trained on boxes']['images'] == 6
    assert read_image(image_path).shape == (4 * 184, 6 * 164, 3)


def test_demo_rejects_a_non_empty_directory(tmp_path):
    write_file(tmp_path / 'notes.txt', '')
    assert 'this directory is not empty' in run_cli('demo', '--out', tmp_path).err
