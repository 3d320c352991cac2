import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.images import find_bit_depth, read_header, read_image
from mmseg_iboxcla.structures.geometry import extract_boxes
from tests.annotations import writers
from tests.annotations.test_formats import BOX, read_boxes, read_mask
from tests.helpers import make_rectangle_mask, write_file

PIXELS = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)


def build_exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif', 'avif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_exif_rotation_matches_pillow(orientation, suffix, tmp_path):
    path = write_file(tmp_path / f'a.{suffix}', PIXELS, exif=build_exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(path))
    assert np.array_equal(read_image(path), expected)
    assert read_header(path).size == expected.size


@pytest.mark.parametrize('orientation', [5, 6, 7, 8])
def test_labels_at_stored_size_follow_exif_orientation(orientation, tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path / 'boxes', {'a': [BOX]})
    write_file(tmp_path / 'masks/masks/a.png', make_rectangle_mask())
    for kind in ('boxes', 'masks'):
        path = write_file(
            tmp_path / kind / 'images/a.jpg', make_rectangle_mask(), exif=build_exif(orientation)
        )
    upright = (read_image(path)[..., 0] > 127).view(np.uint8)
    assert np.array_equal(read_mask(tmp_path / 'masks'), upright)
    assert read_boxes(tmp_path / 'boxes')['a'][0][:4] == tuple(extract_boxes(upright)[0][0])


@pytest.mark.parametrize('bits', [12, 16])
@pytest.mark.parametrize('suffix', ['png', 'tif'])
def test_high_bit_depth_is_scaled_to_uint8(bits, suffix, tmp_path):
    cv2.imwrite(tmp_path / f'a.{suffix}', PIXELS[..., ::-1].astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_image(tmp_path / f'a.{suffix}'), PIXELS)


@pytest.mark.parametrize('dtype', [np.uint8, np.uint16])
@pytest.mark.parametrize('compression', [None, 'zlib'])
def test_planar_and_min_is_white_tiffs_are_decoded(dtype, compression, tmp_path):
    pixels, path = PIXELS.astype(dtype) * (np.iinfo(dtype).max // 255), tmp_path / 'a.tif'
    options = dict(photometric='rgb', planarconfig='separate', compression=compression)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1), **options)
    assert np.array_equal(read_image(path), PIXELS)
    tifffile.imwrite(path, ~pixels[..., 0], photometric='miniswhite', compression=compression)
    assert np.array_equal(read_image(path), PIXELS[..., [0] * 3])


def test_one_bit_depth_is_found_for_a_set_of_images(tmp_path):
    values = {'a.png': 4000, 'b.tif': 4200}
    paths = [
        str(write_file(tmp_path / n, np.full((4, 4), v, np.uint16))) for n, v in values.items()
    ]
    assert find_bit_depth(paths) == 14
    assert [read_image(path, 14).max() for path in paths] == [4000 // 64, 4200 // 64]
    assert find_bit_depth([str(write_file(tmp_path / 'c.png'))]) is None


@pytest.mark.parametrize('suffix', ['tif', 'png', 'webp', 'avif'])
def test_further_pages_are_never_dropped(suffix, tmp_path):
    pages = dict(save_all=True, append_images=[Image.fromarray(~PIXELS)])
    with pytest.raises(FileError, match='has 2 pages or frames'):
        read_header(write_file(tmp_path / f'a.{suffix}', PIXELS, **pages))


def test_tiff_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / 'a.tif') as tiff:
        tiff.write(PIXELS)
        tiff.write(PIXELS[::4, ::4], subfiletype=1)
    assert np.array_equal(read_image(tmp_path / 'a.tif'), PIXELS)


def test_unsupported_images_are_refused_with_their_cause(tmp_path):
    pixels = PIXELS[..., [0] * 5]
    tifffile.imwrite(tmp_path / 'a.tif', pixels, photometric='minisblack', planarconfig='contig')
    with pytest.raises(FileError, match='has 5 channels'):
        read_header(tmp_path / 'a.tif')
    with pytest.raises(FileError, match='DICOM images are not supported'):
        read_header(write_file(tmp_path / 'a.dcm', bytes(128) + b'DICM'))


def test_gray_alpha_and_mistagged_tiff_are_read_as_rgb(tmp_path):
    assert np.array_equal(
        read_image(write_file(tmp_path / 'a.png', PIXELS[..., 0])), PIXELS[..., [0] * 3]
    )
    assert np.array_equal(
        read_image(write_file(tmp_path / 'b.png', PIXELS[..., [0, 1, 2, 0]])), PIXELS
    )
    tifffile.imwrite(tmp_path / 'c.tif', PIXELS, photometric='minisblack', planarconfig='contig')
    assert np.array_equal(read_image(tmp_path / 'c.tif'), PIXELS)


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif', 'bmp', 'webp', 'avif'])
@pytest.mark.parametrize('fraction', [0, 0.0007, 0.01, 0.7])
def test_truncated_image_is_reported(suffix, fraction, tmp_path):
    content = write_file(tmp_path / f'a.{suffix}', PIXELS).read_bytes()
    with pytest.raises(FileError, match=f'a.{suffix}: the image cannot be read'):
        read_image(write_file(tmp_path / f'a.{suffix}', content[: int(fraction * len(content))]))


@pytest.mark.parametrize('side', [9000, 20000])
def test_oversized_image_is_rejected_from_header(side, tmp_path):
    Image.new('1', (side, side)).save(tmp_path / 'a.png')
    with pytest.raises(FileError, match='over the limit of 64 megapixels'):
        read_header(tmp_path / 'a.png')


FIRST, SECOND = (8, 8, 32, 24), (40, 24, 56, 40)


def make_two_object_mask(first, second):
    return make_rectangle_mask(FIRST, first) + make_rectangle_mask(SECOND, second)


@pytest.mark.parametrize(
    ('file', 'pixels', 'expected'),
    [
        ('a.png', make_two_object_mask(1, 1), make_two_object_mask(1, 1)),
        ('a.png', make_two_object_mask(255, 255), make_two_object_mask(1, 1)),
        ('a.png', make_two_object_mask(1, 1) > 0, make_two_object_mask(1, 1)),
        ('a.png', make_two_object_mask(1, 1).astype(np.uint16) * 65535, make_two_object_mask(1, 1)),
        ('a.png', cv2.blur(make_two_object_mask(255, 255), (3, 1)), make_two_object_mask(1, 1)),
        ('a.jpg', make_two_object_mask((255,) * 3, (255,) * 3), make_two_object_mask(1, 1)),
        ('a.png', make_two_object_mask((128, 0, 0), (128, 0, 0)), make_two_object_mask(1, 1)),
        ('a.png', make_two_object_mask(1, 2), make_two_object_mask(1, 2)),
        ('a.png', make_two_object_mask(1, 255), make_two_object_mask(1, 255)),
        ('a.png', make_two_object_mask(128, 255), make_two_object_mask(1, 2)),
        ('a.png', make_two_object_mask((0, 0, 255), (255, 255, 0)), make_two_object_mask(1, 2)),
        ('a.jpg', make_two_object_mask((0, 0, 255), (255, 255, 0)), make_two_object_mask(1, 2)),
    ],
)
def test_mask_encodings_are_decoded(file, pixels, expected, tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    write_file(tmp_path / 'masks' / file, pixels, quality=90)
    assert np.array_equal(read_mask(tmp_path), expected)


def test_palette_masks_with_names_and_void(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    write_file(tmp_path / 'classes.txt', '_background_\nulcer\npolyp\n')
    indices = make_two_object_mask(1, 2) + make_rectangle_mask((0, 40, 9, 48), 255)
    mask = Image.fromarray(indices)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[9] * 756, 224, 224, 192])
    mask.save(write_file(tmp_path / 'masks/a.png'))
    assert np.array_equal(read_mask(tmp_path), indices)
    annotations = read_annotations(tmp_path)
    assert annotations.colors == {'ulcer': (128, 0, 0), 'polyp': (0, 128, 0)}


def test_class_outside_initial_sample_is_detected(tmp_path):
    for index in range(140):
        write_file(tmp_path / f'images/{index:03d}.jpg', size=(8, 8))
        write_file(
            tmp_path / f'masks/{index:03d}.png', make_two_object_mask(1, 2 if index == 77 else 0)
        )
    assert read_annotations(tmp_path).classes == ['class_1', 'class_2']
