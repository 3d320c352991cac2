import json

import pytest

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.errors import UserError
from tests.annotations.test_formats import read_mask
from tests.helpers import write_file

EXPECTED = {'a': ('polyp', 'ulcer'), 'b': ('polyp',), 'c': ()}


@pytest.mark.parametrize(
    'text',
    [
        'image,tags\na.jpg,polyp; ulcer\nb.jpg,polyp\nc.jpg,',
        'File;Label\na;polyp\na;ulcer\nb;polyp\nc;No polyp',
        'Tags by image\n\nfilename,polyp,ulcer\na.jpg,1,yes\nb.jpg,1.0,0\nc.jpg,0,',
    ],
)
def test_tags_from_a_csv(text, tmp_path):
    for name in EXPECTED:
        write_file(tmp_path / f'{name}.jpg')
    records = read_annotations(write_file(tmp_path / 'tags.csv', text)).records
    assert {record.name: record.tags for record in records} == EXPECTED
    assert [record.boxes for record in records] == [None, None, ()]


def test_unknown_box_columns_are_not_parsed_as_tags(tmp_path):
    write_file(tmp_path / 'a.jpg')
    with pytest.raises(UserError, match='needs a header such as'):
        read_annotations(
            write_file(tmp_path / 'a.csv', 'image,p,q,r,s,class\na.jpg,1,2,30,40,polyp')
        )


def test_tags_from_class_directories(tmp_path):
    for file in ('train/polyp/1.jpg', 'train/normal/1.jpg', 'val/ulcer/1.jpg'):
        write_file(tmp_path / file)
    actual = [(r.split, r.tags, r.video) for r in read_annotations(tmp_path).records]
    assert actual == [('train', (), None), ('train', ('polyp',), None), ('val', ('ulcer',), None)]


def test_labelme_lines_and_points_are_a_partial_mask(tmp_path):
    write_file(tmp_path / 'a.jpg')
    shapes = [
        dict(label='polyp', shape_type='linestrip', points=[[10, 10], [30, 10], [30, 20]]),
        dict(label='_background_', shape_type='point', points=[[50, 40]]),
    ]
    write_file(tmp_path / 'a.json', json.dumps(dict(shapes=shapes)))
    assert read_mask(tmp_path)[[10, 15, 40, 30], [20, 30, 50, 5]].tolist() == [1, 1, 0, 255]
    assert read_annotations(tmp_path).classes == ['polyp']
