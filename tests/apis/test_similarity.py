import numpy as np
import pytest

from mmseg_iboxcla.demo.frames import generate_frame
from mmseg_iboxcla.fileio.images import read_image
from tests.helpers import FIXTURE_MODEL, run_cli, write_file


@pytest.fixture
def image(tmp_path):
    return write_file(tmp_path / 'a.png', generate_frame(np.random.default_rng(5))[0])


def test_default_queries_give_three_heatmaps(image):
    assert run_cli('similarity', FIXTURE_MODEL, image, '--out', 'out.png').status == 0
    assert read_image('out.png').shape[1] == 4 * 324


def test_similarity_is_highest_at_the_query(image):
    result = run_cli('similarity', FIXTURE_MODEL, image, '--out', 'out.png', '--point', '30,90')
    assert result.status == 0, result.err
    red, _, blue = read_image('out.png')[2 + 90 * 5 // 2 + 4, 326 + 30 * 5 // 2 + 4].astype(int)
    assert red > blue + 50


def test_invalid_point_and_output_are_rejected(image):
    command = 'similarity', FIXTURE_MODEL, image, '--out'
    assert 'one of the inputs' in run_cli(*command, image).err
    assert '[0, 128) x [0, 128), got (128, 5)' in run_cli(*command, 'b.png', '--point', '128,5').err
    assert run_cli(*command, 'b.png', '--point', '1.5').status == 2
