import json
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_iboxcla.annotations.classes import build_class_to_index
from mmseg_iboxcla.annotations.labels import get_boxes, load_mask
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.annotations.validation import validate_headers
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.images import read_header
from tests.annotations import writers
from tests.helpers import make_rectangle_mask, run_cli, write_file

parametrize_writers = pytest.mark.parametrize('writer', writers.WRITERS, ids=lambda w: w.__name__)
BOX = (10, 8, 30, 28, 'polyp')


def read_boxes(data, *arguments, **options):
    annotations = read_annotations(data, *arguments, **options)
    assert [problem for problem in validate_headers(annotations) if problem.fatal] == []
    class_to_index, result = build_class_to_index(annotations, annotations.classes), {}
    for record in annotations.records:
        boxes, labels = get_boxes(record, read_header(record.image), class_to_index)
        result[record.name] = [
            (*box, annotations.classes[label - 1])
            for box, label in zip(boxes.astype(float).round(2).tolist(), labels, strict=True)
        ]
    return result


def read_mask(data):
    annotations = read_annotations(data)
    (record,) = annotations.records
    assert record.has_mask
    class_to_index = build_class_to_index(annotations, annotations.classes)
    return load_mask(record, read_header(record.image), class_to_index)


def collect_warnings(data, **options):
    problems = read_annotations(data, **options).problems
    return [str(problem) for problem in problems if not problem.fatal]


def collect_errors(data, **options):
    try:
        problems = validate_headers(read_annotations(data, **options))
        return [str(problem) for problem in problems if problem.fatal]
    except UserError as error:
        return [str(error)]


@st.composite
def generate_box(draw):
    x, y = draw(st.integers(0, 240)), draw(st.integers(0, 180))
    corners = x, y, draw(st.integers(x + 8, 256)), draw(st.integers(y + 8, 192))
    return (*(value / 4 for value in corners), draw(st.sampled_from(writers.CLASSES)))


@parametrize_writers
@settings(max_examples=10)
@given(
    first=st.lists(generate_box(), min_size=1, max_size=3),
    second=st.lists(generate_box(), max_size=3),
)
def test_boxes_round_trip_through_format_and_coco(writer, first, second):
    images = {'first é': first, 'second.v2': second, 'third': []}
    if writer in writers.SINGLE_CLASS_WRITERS:
        images = {stem: [(*b[:4], 'polyp') for b in boxes] for stem, boxes in images.items()}
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = writers.write_dataset(writer, Path(temporary_directory, 'data'), images)
        assert read_annotations(root).format == writer.__name__.removeprefix('write_')
        assert read_boxes(root) == images
        assert (
            run_cli('convert', root, '--out', Path(temporary_directory, 'out/coco.json')).status
            == 0
        )
        # PolypGen's annotated copies would count as unlabelled images.
        if writer is not writers.write_polypgen:
            assert read_boxes(Path(temporary_directory, 'out/coco.json'), None, root) == images


@parametrize_writers
def test_system_files_and_name_variants_are_tolerated(writer, tmp_path):
    writers.write_dataset(
        writer, tmp_path, {'café 1': [(30, 28, 10, 8, 'polyp'), (-1, 0, 66, 49, 'polyp')]}
    )
    image = tmp_path / 'images/café 1.jpg'
    image.rename(image.with_name(unicodedata.normalize('NFD', 'café 1.JPG')))
    for system_file in ('.DS_Store', 'images/Thumbs.db', 'images/._x.jpg', '__MACOSX/images/x.jpg'):
        write_file(tmp_path / system_file, b'\0junk')
    write_file(tmp_path / 'README.txt', 'Exported on 3 May\n')
    assert list(read_boxes(tmp_path).values()) == [[BOX, (0, 0, 64, 48, 'polyp')]]
    # PolypGen's annotated copy is counted as unused.
    assert len(collect_warnings(tmp_path)) == (writer is writers.write_polypgen)


@parametrize_writers
@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16', 'cp1252'])
def test_windows_encodings_are_read(writer, encoding, tmp_path):
    writers.write_dataset(writer, tmp_path, {'é': [BOX]})
    for path in (path for path in tmp_path.rglob('*.*') if path.suffix != '.jpg'):
        path.write_bytes(path.read_text('utf-8').replace('\n', '\r\n').encode(encoding))
    assert read_boxes(tmp_path) == {'é': [BOX]}


@parametrize_writers
@pytest.mark.parametrize(
    ('invalid_box', 'cause'),
    [
        ((70, 8, 90, 28), 'outside'),
        ((10, 8, float('nan'), 28), 'not a finite'),
        ((10, 8, 10, 28), 'has no area'),
    ],
)
def test_invalid_box_is_reported(writer, invalid_box, cause, tmp_path):
    writers.write_dataset(writer, tmp_path, {'good': [BOX], 'bad': [BOX, (*invalid_box, 'polyp')]})
    (error,) = collect_errors(tmp_path)
    assert error.startswith(str(tmp_path))
    assert cause in error


@pytest.mark.parametrize(
    'writer', [writers.write_coco, writers.write_voc, writers.write_cvat, writers.write_labelme]
)
def test_image_size_mismatch_is_reported(writer, tmp_path):
    writers.write_dataset(writer, tmp_path, {'a': [BOX]})
    write_file(tmp_path / 'images/a.jpg', size=(128, 96))
    (error,) = collect_errors(tmp_path)
    assert 'for 64x48 pixels' in error
    assert 'a.jpg is 128x96' in error


def test_unknown_class_is_reported(tmp_path):
    writers.write_dataset(writers.write_yolo, tmp_path / 'yolo', {'a': [BOX]})
    write_file(tmp_path / 'yolo/labels/a.txt', '0 .5 .5 .2 .2\n\n5 .5 .5 .2 .2')
    assert 'a.txt:3: the class 5 is unknown' in collect_errors(tmp_path / 'yolo')[0]
    labels = (
        writers.write_dataset(writers.write_coco, tmp_path / 'coco', {'a': [BOX]}) / 'labels.json'
    )
    write_file(labels, labels.read_text().replace('"category_id": 8', '"category_id": 3'))
    assert 'the class id 3 is not among' in collect_errors(labels)[0]


@parametrize_writers
def test_unlabeled_image_is_not_a_negative_sample(writer, tmp_path):
    writers.write_dataset(writer, tmp_path, {'a': [BOX]})
    write_file(tmp_path / 'images/forgotten.jpg')
    annotations = read_annotations(tmp_path)
    assert [record.name for record in annotations.records] == ['a']
    assert 'forgotten.jpg: this image has no label' in str(annotations.problems[0])


@pytest.mark.parametrize('writer', [w for w in writers.WRITERS if w is not writers.write_csv])
def test_equal_stems_in_two_directories_are_distinct(writer, tmp_path):
    images = {'one/1': [BOX], 'two/1': [(1, 2, 30, 40, 'polyp')]}
    assert read_boxes(writers.write_dataset(writer, tmp_path, images)) == images


def test_ambiguous_image_name_is_rejected(tmp_path):
    for directory in 'ab':
        write_file(tmp_path / directory / '1.jpg')
    write_file(tmp_path / 'boxes.csv', 'image,xmin,ymin,xmax,ymax\n1.jpg,1,1,9,9')
    assert 'boxes.csv:2: 1.jpg could be a/1.jpg or b/1.jpg' in collect_errors(tmp_path)[0]


@pytest.mark.parametrize(
    'text',
    [
        'My boxes\n\nImage ;X Min;Y Min;X Max;Y Max;\na.jpg;10,0;8;30;28;\n;;;;;\n',
        'sep=\t\nfile\tx\ty\tw\th\n\n a \t1e1\t8\t20\t20\n',
        'path, cx, cy, width, height\n"D:\\x\\a.JPG", 20, 18, 20, 20',
        f'image,x1,y1,x2,y2\na.jpg,{10 / 64},{8 / 48},{30 / 64},{28 / 48}',
        'filename,width,height,x0,y0,x1,y1\na.jpg,64,48,10,8,30,28',
    ],
)
def test_csv_dialects_are_read(text, tmp_path):
    write_file(tmp_path / 'a.jpg')
    assert read_boxes(write_file(tmp_path / 'boxes.CSV', text)) == {'a': [BOX]}


@pytest.mark.parametrize(
    ('row', 'cause'),
    [('a,1,2,"1,030",9', 'ambiguous'), ('a,1,,9,9', 'not a finite'), ('a,1,5,2,9,9', 'more cells')],
)
def test_invalid_csv_row_is_rejected(row, cause, tmp_path):
    write_file(tmp_path / 'a.jpg')
    (error,) = collect_errors(
        write_file(tmp_path / 'boxes.csv', f'image,xmin,ymin,xmax,ymax\n{row}')
    )
    assert 'boxes.csv:2' in error
    assert cause in error


L_POINTS = [[10, 8], [30, 8], [30, 18], [20, 18], [20, 28], [10, 28]]
L_TEXT = ';'.join(f'{x},{y}' for x, y in L_POINTS)
L_WINDOW = 'left="10" top="8" width="20" height="20"'
L_COLUMN_RUNS = [488, *[20, 28] * 10, *[10, 38] * 9, 10, 1662]
L_MASK = make_rectangle_mask((10, 8, 30, 18), 1) | make_rectangle_mask((10, 8, 20, 28), 1)


def build_coco_json(segmentation, bbox=(10, 8, 20, 20)):
    annotation = dict(image_id=1, category_id=1, bbox=bbox, segmentation=segmentation)
    images, categories = [dict(id=1, file_name='a.jpg')], [dict(id=1, name='polyp')]
    return json.dumps(dict(images=images, categories=categories, annotations=[annotation]))


def build_cvat_xml(shape):
    return f'<annotations><image name="a.jpg">{shape}</image></annotations>'


@pytest.mark.parametrize(
    ('file', 'text'),
    [
        ('a.json', json.dumps(dict(shapes=[dict(label='polyp', points=L_POINTS)]))),
        ('a.txt', '0 ' + ' '.join(f'{x / 64} {y / 48}' for x, y in L_POINTS)),
        ('coco.json', build_coco_json([np.ravel(L_POINTS).tolist()])),
        ('coco.json', build_coco_json(dict(size=[48, 64], counts=L_COLUMN_RUNS))),
        ('x.xml', build_cvat_xml(f'<polygon label="polyp" points="{L_TEXT}"/>')),
        ('x.xml', build_cvat_xml(f'<mask label="polyp" {L_WINDOW} rle="0, 210{", 10" * 19}"/>')),
    ],
)
def test_segmentations_yield_masks_and_boxes(file, text, tmp_path):
    write_file(tmp_path / 'a.jpg')
    write_file(tmp_path / file, text)
    assert np.array_equal(read_mask(tmp_path), L_MASK)
    assert read_boxes(tmp_path) == {'a': [BOX]}
    assert run_cli('convert', tmp_path, '--out', tmp_path / 'out.json').status == 0
    assert np.array_equal(read_mask(tmp_path / 'out.json'), L_MASK)


def test_compressed_rle_is_read(tmp_path):
    write_file(tmp_path / 'a.jpg')
    write_file(
        tmp_path / 'coco.json',
        build_coco_json(
            dict(size=[48, 64], counts='X?d0l0000000000000000000F:00000000000000000hb1')
        ),
    )
    assert np.array_equal(read_mask(tmp_path), L_MASK)


@pytest.mark.parametrize(
    'counts', [[2, 3, 11], [3073, -1], [], '23;', 'X?d0hb1hb1', 'X?d', 'é', '']
)
def test_invalid_rle_is_rejected(counts, tmp_path):
    write_file(tmp_path / 'a.jpg')
    write_file(tmp_path / 'coco.json', build_coco_json(dict(size=[48, 64], counts=counts)))
    with pytest.raises(UserError, match=r'coco\.json: .*must add up to 3072 pixels'):
        read_mask(tmp_path)


def test_rle_with_zero_length_runs_is_read(tmp_path):
    write_file(tmp_path / 'a.jpg')
    counts = [400, 0, 88, *L_COLUMN_RUNS[1:], 0]
    write_file(tmp_path / 'coco.json', build_coco_json(dict(size=[48, 64], counts=counts)))
    assert np.array_equal(read_mask(tmp_path), L_MASK)


def test_rectangular_polygon_is_not_a_mask(tmp_path):
    write_file(tmp_path / 'a.jpg')
    write_file(tmp_path / 'coco.json', build_coco_json([[10, 8, 30, 8, 30, 28, 10, 28]]))
    assert not read_annotations(tmp_path).records[0].has_mask


def test_cvat_tracks_and_rotated_boxes(tmp_path):
    for frame in range(3):
        write_file(tmp_path / f'images/frame_{frame:06d}.PNG')
    corners = 'xtl="10" ytl="18" xbr="30" ybr="22"'
    shapes = f'<box frame="1" rotation="90" {corners}/><box frame="2" outside="1" {corners}/>'
    write_file(
        tmp_path / 'a.xml', f'<annotations><track label="polyp">{shapes}</track></annotations>'
    )
    assert list(read_boxes(tmp_path).values()) == [[], [(18, 10, 22, 30, 'polyp')], []]


def test_xml_entities_and_yaml_tags_are_not_evaluated(tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path / 'voc', {'a': [BOX]})
    entity = '<!DOCTYPE a [<!ENTITY e "polyp">]><annotation><filename>&e;</filename></annotation>'
    write_file(tmp_path / 'voc/Annotations/a.xml', entity)
    assert 'a.xml: XML entities are never expanded' in collect_errors(tmp_path / 'voc')[0]
    writers.write_dataset(writers.write_yolo, tmp_path / 'yolo', {'a': [BOX]})
    write_file(
        tmp_path / 'yolo/data.yaml', f'names: !!python/object/apply:os.mkdir [{tmp_path}/ran]'
    )
    collect_errors(tmp_path / 'yolo')
    assert not (tmp_path / 'ran').exists()


def test_oversized_label_file_is_rejected(tmp_path):
    with (tmp_path / 'labels.json').open('wb') as file:
        file.truncate(2**30 + 1)
    assert 'labels.json: the label file is over the limit' in collect_errors(tmp_path)[0]


def test_two_formats_require_format_option(tmp_path):
    for writer in (writers.write_coco, writers.write_voc):
        writers.write_dataset(writer, tmp_path, {'a': [BOX]})
    assert 'coco and voc labels. Choose with --format' in collect_errors(tmp_path)[0]
    assert read_boxes(tmp_path, 'voc') == {'a': [BOX]}


@pytest.mark.parametrize(
    ('image', 'mask'),
    [
        ('Original/1.tif', 'Ground Truth/1.tif'),
        ('ETIS-LaribPolypDB/1.tif', 'Ground Truth/p1.tif'),
        ('1.tiff', 'p1.tiff'),
        ('image/1.png', 'mask/1.PNG'),
        ('data_C1/images_C1/1.jpg', 'data_C1/masks_C1/1_mask.jpg'),
        ('img_dir/train/1.jpg', 'ann_dir/train/1.png'),
    ],
)
def test_public_mask_layouts_are_read(image, mask, tmp_path):
    write_file(tmp_path / image)
    write_file(tmp_path / mask, make_rectangle_mask())
    assert np.array_equal(read_mask(tmp_path), make_rectangle_mask(value=1))


def test_bkai(tmp_path):
    write_file(tmp_path / 'train/train/a.jpeg')
    write_file(tmp_path / 'test/test/b.jpeg')
    colors = make_rectangle_mask((8, 8, 32, 24), (0, 255, 0)) + make_rectangle_mask(
        (40, 24, 56, 40), (255, 0, 0)
    )
    write_file(tmp_path / 'train_gt/train_gt/a.jpeg', colors, quality=95)
    assert list(read_boxes(tmp_path).values()) == [
        [(40, 24, 56, 40, 'neoplastic'), (8, 8, 32, 24, 'non-neoplastic')]
    ]
