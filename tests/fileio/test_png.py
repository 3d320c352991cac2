import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_iboxcla.fileio.png import write_mask, write_png

PIXELS = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    'pixels', [PIXELS, PIXELS[..., 0], PIXELS[::-1, ::2], PIXELS[..., 0].T, PIXELS[:1, :1]]
)
def test_pixels_are_lossless_in_pillow_and_opencv(pixels, tmp_path):
    path = tmp_path / 'new/é.png'
    write_png(path, pixels)
    assert np.array_equal(Image.open(path), pixels)
    decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(decoded[..., ::-1] if pixels.ndim == 3 else decoded, pixels)


def test_multiclass_mask_keeps_indices_and_opaque_palette(tmp_path):
    mask, palette = PIXELS[..., 0] % 3, [(0, 0, 0), (200, 10, 20), (30, 40, 250)]
    write_mask(tmp_path / 'a.png', mask, palette)
    image = Image.open(tmp_path / 'a.png')
    assert np.array_equal(image, mask)
    assert np.array_equal(image.convert('RGB'), np.array(palette)[mask])
    assert not image.has_transparency_data


def test_binary_mask_is_black_and_white(tmp_path):
    mask = PIXELS[..., 0] % 2
    write_mask(tmp_path / 'a.png', mask, [(0, 0, 0), (0, 255, 0)])
    assert np.array_equal(Image.open(tmp_path / 'a.png'), mask * 255)
