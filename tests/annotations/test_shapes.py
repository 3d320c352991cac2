"""Pose, rotated, crowd, ignored and mask shapes mean what their format says."""

import base64
import json
from itertools import groupby

import numpy as np
import pytest

from mmseg_iboxcla.annotations.reader import read_annotations
from tests.annotations import writers
from tests.annotations.test_formats import (
    BOX,
    L_MASK,
    L_POINTS,
    build_coco_json,
    build_cvat_xml,
    collect_errors,
    collect_warnings,
    read_boxes,
    read_mask,
)
from tests.helpers import make_rectangle_mask, run_cli, write_file

YOLO_BOX = '0.3125 0.375 0.3125 0.41666667'
UPRIGHT = (18, 8, 22, 28, 'polyp')  # The box 10 16 30 20, rotated by 90 degrees.


@pytest.fixture
def root(tmp_path):
    write_file(tmp_path / 'a.jpg')
    return tmp_path


def write_coco(root, *annotations):
    document = json.loads(build_coco_json(None))
    document['annotations'] = [dict(image_id=1, category_id=1, **item) for item in annotations]
    write_file(root / 'coco.json', json.dumps(document))


def write_labelme(root, *shapes, **fields):
    write_file(root / 'a.json', json.dumps(dict(shapes=shapes, **fields)))


def write_label_studio(root, *values, image='/data/upload/3/0a1b2c3d-a.jpg'):
    write_file(root / 'export.json', json.dumps([writers.build_label_studio_task(image, *values)]))


@pytest.mark.parametrize('points', ['.2 .2 .3 .5', '.2 .2 2 .3 .5 1'])
def test_yolo_pose_row_is_a_box(points, root):
    write_file(root / 'data.yaml', 'kpt_shape: [2, 3]\nnames: [polyp]')
    write_file(root / 'a.txt', f'0 {YOLO_BOX} {points}')
    assert read_boxes(root) == {'a': [BOX]}
    assert 'key points: 1 not used' in collect_warnings(root)[0]


@pytest.mark.parametrize(('last_corner', 'has_mask'), [((10, 18), False), ((10, 28), True)])
def test_yolo_oriented_box_is_not_a_mask(last_corner, has_mask, root):
    corners = (20, 8), (30, 18), (20, 28), last_corner
    write_file(root / 'a.txt', '0 ' + ' '.join(f'{x / 64} {y / 48}' for x, y in corners))
    assert read_boxes(root) == {'a': [BOX]}
    assert read_annotations(root).records[0].has_mask == has_mask


def test_yolo_class_count_numbers_the_classes(root):
    write_file(root / 'data.yaml', 'nc: 2')
    write_file(root / 'a.txt', f'1 {YOLO_BOX}')
    assert read_annotations(root).classes == ['class_1']
    write_file(root / 'a.txt', f'2 {YOLO_BOX}')
    assert 'the class 2 is unknown' in collect_errors(root)[0]


@pytest.mark.parametrize(('file', 'text'), [('classes.txt', '{}'), ('data.yaml', 'names: [{}]')])
def test_yolo_class_list_applies_to_its_directory(file, text, tmp_path):
    for name in ('cat', 'dog'):
        write_file(tmp_path / f'{name}s/images/a.jpg')
        write_file(tmp_path / f'{name}s/labels/a.txt', f'0 {YOLO_BOX}')
        write_file(tmp_path / f'{name}s' / file, text.format(name))
    assert [boxes[0][4] for boxes in read_boxes(tmp_path).values()] == ['cat', 'dog']


def test_coco_rotation_and_flat_polygon(root):
    write_coco(root, dict(bbox=[10, 16, 20, 4], attributes=dict(rotation=90)))
    assert read_boxes(root) == {'a': [UPRIGHT]}
    write_coco(root, dict(segmentation=np.ravel(L_POINTS).tolist()))
    assert np.array_equal(read_mask(root), L_MASK)


@pytest.mark.parametrize(
    'text',
    [
        '<robndbox><cx>20</cx><cy>18</cy><w>20</w><h>4</h><angle>1.570796</angle></robndbox>',
        '<bndbox><xmin>10</xmin><ymin>16</ymin><xmax>30</xmax><ymax>20</ymax></bndbox><attributes>'
        '<attribute><name>rotation</name><value>90</value></attribute></attributes>',
    ],
)
def test_voc_rotated_box(text, root):
    write_file(
        root / 'a.xml', f'<annotation><object><name>polyp</name>{text}</object></annotation>'
    )
    assert read_boxes(root) == {'a': [UPRIGHT]}


@pytest.mark.parametrize('key', ['iscrowd', 'ignore'])
def test_coco_crowd_is_ignored(key, root):
    polygon = dict(segmentation=[np.ravel(L_POINTS).tolist()])
    write_coco(root, polygon, {'bbox': [0, 0, 40, 48], key: 1})
    assert read_boxes(root) == {'a': [BOX]}
    assert np.array_equal(read_mask(root), np.where(L_MASK, 1, make_rectangle_mask((0, 0, 40, 48))))


def test_convert_keeps_a_crowd_and_its_class(root):
    write_coco(root, dict(bbox=[0, 0, 40, 48], iscrowd=1))
    write_file(root / 'coco.json', (root / 'coco.json').read_text().replace('polyp', 'cat'))
    assert run_cli('convert', root, '--out', root / 'out.json').status == 0
    (record,) = read_annotations(root / 'out.json').records
    assert (record.boxes, [box[:5] for box in record.ignored]) == ((), [(0, 0, 40, 48, 'cat')])


def test_cvat_mask_in_coco_is_not_a_crowd(root):
    rle = dict(size=[48, 64], counts=[0, 3072])
    write_coco(
        root,
        dict(bbox=[0, 0, 64, 48], segmentation=rle, iscrowd=1, attributes=dict(occluded=False)),
    )
    assert read_mask(root).min() == read_mask(root).max() == 1


@pytest.mark.slow
def test_crowd_beside_boxes_is_erased_from_the_image(root):
    from mmseg_iboxcla.datasets.transforms.loading import LoadLabels

    write_coco(root, dict(bbox=[10, 8, 20, 20]), dict(bbox=[0, 0, 40, 48], iscrowd=1))
    (record,) = read_annotations(root).records
    image = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    sample = dict(img=image, img_path=record.image, record=record, class_to_index=dict(polyp=1))
    result = LoadLabels()(sample)['img']
    is_erased = make_rectangle_mask((0, 0, 40, 48)) > make_rectangle_mask()
    assert len(np.unique(result[is_erased], axis=0)) == 1
    assert np.array_equal(result[~is_erased], image[~is_erased])


def test_labelme_ignore_and_background_follow_drawing_order(root):
    def build_shape(label, x1, y1, x2, y2):
        return dict(label=label, shape_type='rectangle', points=[[x1, y1], [x2, y2]])

    write_labelme(
        root,
        build_shape('_background_', 0, 0, 64, 48),
        dict(label='polyp', points=L_POINTS),
        build_shape('_background_', 12, 10, 14, 12),
        build_shape('__ignore__', 25, 0, 40, 12),
    )
    expected = L_MASK.copy()
    expected[10:12, 12:14], expected[:12, 25:40] = 0, 255
    assert np.array_equal(read_mask(root), expected)
    assert read_annotations(root).classes == ['polyp']


def test_labelme_mask_shape(root, tmp_path_factory):
    png = write_file(tmp_path_factory.mktemp('png') / 'a.png', L_MASK[8:28, 10:30]).read_bytes()
    shape = dict(label='polyp', shape_type='mask', points=[[10, 8], [29, 27]])
    write_labelme(root, shape | dict(mask=base64.b64encode(png).decode()))
    assert np.array_equal(read_mask(root), L_MASK)
    assert read_boxes(root) == {'a': [BOX]}
    write_labelme(root, shape | dict(mask='AAAA'))
    assert 'not a PNG image' in collect_errors(root)[0]


def test_labelme_embedded_image_is_named(tmp_path):
    write_labelme(tmp_path, imagePath='a.png', imageData='AAAA')
    assert 'only as `imageData`' in collect_errors(tmp_path)[0]


def test_image_level_flags_are_tags(root):
    write_labelme(root, flags=dict(ulcer=True, polyp=False))
    (record,) = read_annotations(root).records
    assert (record.tags, record.boxes) == (('ulcer',), None)


def test_cvat_line_beside_a_box_is_counted(root):
    box = '<box label="polyp" xtl="10" ytl="8" xbr="30" ybr="28"/>'
    write_file(root / 'x.xml', build_cvat_xml(f'{box}<polyline label="ruler" points="1,1;9,9"/>'))
    assert read_boxes(root) == {'a': [BOX]}
    assert 'lines and points beside boxes: 1 not used' in collect_warnings(root)[0]


@pytest.mark.parametrize(
    ('frame_filter', 'frames', 'expected'),
    [
        ('step=2', (2, 4), {0: 0, 2: 1, 4: 1}),
        ('', (1, 3), {0: 0, 1: 1, 3: 1}),
        ('', (1, 2, 3, 4), {0: 0, 1: 1, 2: 1, 3: 1, 4: 1}),
    ],
)
def test_cvat_frames_between_track_shapes_are_unlabeled(frame_filter, frames, expected, tmp_path):
    meta = f'<meta><task><frame_filter>{frame_filter}</frame_filter></task></meta>'
    shapes = ''.join(f'<box frame="{k}" xtl="1" ytl="1" xbr="9" ybr="9"/>' for k in frames)
    track = f'<track label="polyp">{shapes}</track>'
    write_file(tmp_path / 'a.xml', f'<annotations>{meta}{track}</annotations>')
    write_file(tmp_path / 'exam.mp4', b'\0')
    (error,) = collect_errors(tmp_path)
    assert 'the frames of exam.mp4' in error
    for frame in range(5):
        write_file(tmp_path / f'frame_{frame:06d}.png')
    assert {int(name[6:]): len(boxes) for name, boxes in read_boxes(tmp_path).items()} == expected


def encode_brush(mask):
    """Encode RGBA values as runs, each with the 16-bit length field, and one literal value."""
    values = np.repeat(mask.ravel() * 255, 4).tolist()
    bits = f'{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}' + f'000000{values[0]:08b}'
    for value, run in groupby(values[1:]):
        bits += f'111{len(list(run)) - 1:016b}{value:08b}'
    return [int(bits[start : start + 8].ljust(8, '0'), 2) for start in range(0, len(bits), 8)]


@pytest.mark.parametrize(
    'value',
    [
        dict(points=[[x / 0.64, y / 0.48] for x, y in L_POINTS], polygonlabels=['polyp']),
        dict(format='rle', rle=encode_brush(L_MASK), brushlabels=['polyp']),
    ],
)
def test_label_studio_masks(value, root):
    write_label_studio(root, value)
    assert np.array_equal(read_mask(root), L_MASK)
    assert read_boxes(root) == {'a': [BOX]}


@pytest.mark.parametrize(
    ('value', 'expected'),
    [
        (dict(x=50, y=25, width=25, height=25, rotation=90), (20, 12, 32, 28)),
        (dict(x=50, y=50, radiusX=25, radiusY=25, rotation=90), (20, 8, 44, 40)),
    ],
)
def test_label_studio_rotates_about_x_and_y(value, expected, root):
    write_label_studio(root, value | dict(labels=['cat']), image='s3://bucket/a.jpg?signature=1')
    assert read_boxes(root) == {'a': [(*expected, 'cat')]}


def test_label_studio_skipped_task_is_not_a_negative_sample(root):
    write_file(root / 'b.jpg')
    tasks = [writers.build_label_studio_task(f'{name}.jpg') for name in 'ab']
    tasks[1]['annotations'][0]['was_cancelled'] = True
    write_file(root / 'export.json', json.dumps(tasks))
    assert read_boxes(root) == {'a': []}
    assert 'tasks without a submitted annotation: 1 not used' in collect_warnings(root)[0]
