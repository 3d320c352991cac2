import json

import numpy as np
import pytest

from mmseg_iboxcla.annotations.classes import (
    build_class_to_index,
    merge_classes,
    require_known_classes,
)
from mmseg_iboxcla.annotations.labels import load_mask
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.images import read_header
from tests.helpers import make_rectangle_mask, run_cli, write_file
from tests.mask_writers import VOC_PALETTE, make_stripes, write_palette_mask

RED, GREEN = (200, 0, 0), (0, 200, 0)


def write_source(root, content):
    """Write one image with a box of the class `content`, or with a stripe of each mask value."""
    write_file(root / 'images/a.jpg')
    if isinstance(content, str):
        row = 'class\na.jpg,5,5,30,30,' + content if content else '\na.jpg,5,5,30,30'
        write_file(root / 'boxes.csv', f'image,xmin,ymin,xmax,ymax{"," * bool(content)}{row}')
        return read_annotations(root)
    if names := [item for item in content if isinstance(item, str)]:
        write_file(root / 'classes.txt', '\n'.join(names))
    write_file(root / 'masks/a.png', make_stripes([v for v in content if not isinstance(v, str)]))
    return read_annotations(root)


@pytest.mark.parametrize(
    ('first', 'second', 'classes', 'second_indices'),
    [
        ('polyp', 'instrument', ['polyp', 'instrument'], [2]),
        ('', 'instrument', ['polyp', 'instrument'], [2]),
        ('instrument', [255], ['instrument', 'polyp'], [2]),
        ('Polyp', [1], ['Polyp'], [1]),
        ([255], [1], ['polyp'], [1]),
        ([2], [2], ['polyp'], [1]),
        ('lesion', [], ['lesion'], []),
        ([1, 2], [2], ['class_1', 'class_2'], [2]),
        ([1, 2], [1], ['class_1', 'class_2'], [1]),
        ([1], [3], ['class_1', 'class_2', 'class_3'], [3]),
        ([1, 2, 'ulcer', 'snare'], [2], ['ulcer', 'snare'], [2]),
        ([1, 2, 'polyp', 'snare'], [2], ['polyp', 'snare'], [2]),
        ([1, 2, 'snare', 'polyp'], [1], ['snare', 'polyp'], [2]),
        ([1, 'a', 'b', 'c'], [3], ['a', 'b', 'c'], [3]),
        ([1, 2, 'a', 'b'], [1, 2, 'b', 'c'], ['a', 'b', 'c'], [2, 3]),
        ([RED, GREEN], [RED], ['#00c800', '#c80000'], [2]),
    ],
)
def test_classes_of_two_sources_are_merged(first, second, classes, second_indices, tmp_path):
    sources = [write_source(tmp_path / 'a', first), write_source(tmp_path / 'b', second)]
    assert merge_classes(sources) == classes
    assert sorted(build_class_to_index(sources[1], classes).values()) == second_indices


@pytest.mark.parametrize(
    ('train', 'val', 'is_accepted'),
    [
        ('lesion', [255], True),
        ([255], 'lesion', True),
        ([1, 2], [2], True),
        ('polyp', 'instrument', False),
        ('instrument', 'polyp', False),
        ([1, 2], [1, 3], False),
    ],
)
def test_validation_classes_must_be_known(train, val, is_accepted, tmp_path):
    sources = [write_source(tmp_path / 'a', train)]
    val_source = write_source(tmp_path / 'b', val)
    if is_accepted:
        require_known_classes(val_source, sources)
        assert build_class_to_index(val_source, merge_classes(sources))
    else:
        with pytest.raises(UserError, match='is not one of'):
            require_known_classes(val_source, sources)


def test_gray_palette_entry_keeps_its_index(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    expected = make_stripes([1, 7, 8, 255])
    write_palette_mask(tmp_path / 'masks/a.png', expected, VOC_PALETTE)
    source = read_annotations(tmp_path)
    assert source.classes == ['class_1', 'class_7', 'class_8']
    class_to_index = build_class_to_index(source, merge_classes([source]))
    record = source.records[0]
    assert np.array_equal(load_mask(record, read_header(record.image), class_to_index), expected)


def test_adaptive_palettes_are_read_by_color(tmp_path):
    for name, color in dict(a=RED, b=GREEN).items():
        write_file(tmp_path / f'images/{name}.jpg')
        write_palette_mask(tmp_path / f'masks/{name}.png', make_stripes([1]), [(0, 0, 0), color])
    assert read_annotations(tmp_path).classes == ['#00c800', '#c80000']


@pytest.mark.parametrize(
    ('file', 'text', 'value'),
    [
        ('_classes.csv', 'Pixel Value, Class\n0, background\n1, ulcer\n2, snare', 2),
        ('labelmap.txt', '# label:color\nbackground:0,0,0::\nulcer:1,2,3::\nsnare:200,0,0::', RED),
        ('masks/classes.txt', 'ulcer\nsnare', 2),
    ],
)
def test_class_lists_name_mask_values(file, text, value, tmp_path):
    write_file(tmp_path / file, text)
    source = write_source(tmp_path, [value])
    assert (source.classes, source.problems) == (['snare'], [])


def test_index_mask_outside_the_sample_of_binary_masks_is_reported(tmp_path):
    for index in range(130):
        write_file(tmp_path / f'images/x{index:03d}.jpg')
        write_file(tmp_path / f'masks/x{index:03d}.png', make_stripes([2 if index == 7 else 255]))
    assert 'x007.png: this mask is not white on black' in run_cli('check', tmp_path).out


@pytest.mark.parametrize('dtype', [np.uint8, np.uint16])
def test_instance_ids_are_a_question_that_format_answers(dtype, tmp_path):
    for count in (2, 3, 5):
        write_file(tmp_path / f'images/n{count}.jpg')
        write_file(
            tmp_path / f'masks/n{count}.png', make_stripes(range(1, count + 1)).astype(dtype)
        )
    result = run_cli('check', tmp_path)
    assert result.status == 1
    assert '--format instances' in result.out
    instances, masks = (
        json.loads(run_cli('check', tmp_path, '--json', '--format', format).out)
        for format in ('instances', 'masks')
    )
    assert (instances['classes'], instances['with_masks']) == (dict(polyp=10), 3)
    assert (len(masks['classes']), masks['problems'], instances['problems']) == (5, [], [])


def test_instance_ids_above_255_stay_distinct(tmp_path):
    write_file(tmp_path / 'images/a.jpg')
    ids = make_stripes([1, 2]).astype(np.uint16) + 999 * (make_stripes([1, 2]) > 0)
    write_file(tmp_path / 'masks/a.png', ids.astype(np.uint16))
    boxes = read_annotations(tmp_path, 'instances').records[0].boxes
    assert [box[:4] for box in boxes] == [(0, 8, 8, 40), (8, 8, 16, 40)]


def test_same_classes_in_every_mask_are_not_instances(tmp_path):
    for name in 'abc':
        write_file(tmp_path / f'images/{name}.jpg')
        mask = make_stripes([1, 2]) + make_rectangle_mask((40, 0, 50, 9), 3)
        write_file(tmp_path / f'masks/{name}.png', mask)
    assert read_annotations(tmp_path).problems == []
