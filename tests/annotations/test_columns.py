"""Each CSV column is used, refused by name or counted, and `--columns` assigns roles."""

import json

import pytest

from mmseg_iboxcla.annotations.reader import read_annotations
from tests.annotations.test_formats import BOX, collect_errors, collect_warnings, read_boxes
from tests.helpers import run_cli, write_file

HEADER, ROW = 'image,xmin,ymin,xmax,ymax', 'a.jpg,10,8,30,28'
CAT = (*BOX[:4], 'cat')


@pytest.fixture
def write_table(tmp_path):
    for name in 'abc':
        write_file(tmp_path / f'{name}.jpg')
    return lambda text: write_file(tmp_path / 'labels.csv', text)


@pytest.mark.parametrize(
    ('text', 'columns', 'expected'),
    [
        (f'{HEADER},name\n{ROW},cat', None, CAT),
        ('Image Index,Finding Label,Bbox [x,y,w,h]\na.jpg,cat,10,8,20,20', None, CAT),
        ('file,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,20,8,30,18,20,28,10,18', None, BOX),
        ('scan,x,y,width,height,Target\na,10,8,20,20,1\nb,,,,,0', None, BOX),
        ('image,bbox\na.jpg,"[10, 8, 30, 28]"\nb.jpg,"[[40, 9, 60, 40]]"\nc.jpg,[]', None, BOX),
        ('image,bbox\na.jpg,10 8 20 20\nb.jpg,2 30 9 9', None, BOX),
        ('image,ROI\na.jpg,"20,18,20,20"', 'cxcywh=ROI', BOX),
        (f'{HEADER},class,Species\n{ROW},pet,cat', 'class=species', CAT),
        (f'{HEADER},class\n{ROW},pet', 'class=', BOX),
        ('id,p,q,r,s\na,10,8,20,20', 'image=id,x=p,y=q,w=r,h=s', BOX),
        (f'{HEADER},angle\n{ROW},0', None, BOX),
        (f'{HEADER},angle\na.jpg,10,16,30,20,90', 'rotation=angle', (18, 8, 22, 28, 'polyp')),
    ],
)
def test_columns_are_read(text, columns, expected, write_table):
    assert read_boxes(write_table(text), columns=columns)['a'] == [expected]


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        (f'{HEADER},Diagnosis\n{ROW},cat', '--columns "class=Diagnosis"'),
        (f'{HEADER},grade\n{ROW},1\n{ROW},2', '--columns "class=grade"'),
        (f'{HEADER},\n{ROW},cat', "'column 6' could be the class"),
        (f'{HEADER},class,usage\n{ROW},cat,test', '--columns "split=usage"'),
        (f'{HEADER},is_test\n{ROW},1', '--columns "split=is_test"'),
        (f'{HEADER},angle\n{ROW},30', '--columns "rotation=angle"'),
        (f'{HEADER},class,class\n{ROW},cat,dog', 'two columns are named class'),
        (f'{HEADER},class\n{ROW},N/A', 'the class name is missing'),
        (f'{HEADER},class\na.jpg,0,0,0,0,cat', 'has no area'),
        ('image,x1,y1,x2,y2,x3,y3\na.jpg,1,2,30,4,5,40', "'x3' could be the box"),
        ('image,x,y,w,h\na.jpg,.8,.8,.3,.3', 'cx=x,cy=y'),
        ('image,label,bbox\na.jpg,cat,"[5, 5, 20, 20]"', '"xyxy=bbox" or "xywh=bbox"'),
        ('image,label,where\na.jpg,cat,5 5 20 20', "'where' could be the box"),
        ('a.jpg,1\nb.jpg,0', 'needs a header'),
        (f'{HEADER},class\n{ROW},полип'.encode('cp1251'), 'Save the file as UTF-8'),
        (f'{HEADER},class\n{ROW},息肉'.encode('gbk'), 'Save the file as UTF-8'),
    ],
)
def test_ambiguous_table_is_refused(text, cause, write_table):
    (error,) = collect_errors(write_table(text))
    assert cause in error


@pytest.mark.parametrize(
    ('columns', 'cause'), [('class=Targt', 'must contain Targt'), ('klass=a', "got 'klass=a'")]
)
def test_invalid_columns_option_is_refused(columns, cause, write_table):
    assert cause in collect_errors(write_table(f'{HEADER}\n{ROW}'), columns=columns)[0]


def test_unused_columns_are_named(write_table):
    table = write_table(f'{HEADER},Score,Notes,empty\n{ROW},0.9,flat,')
    assert collect_warnings(table)[0].endswith('these columns are not used: Score, Notes.')


@pytest.mark.parametrize('cells', ['0,0,0,0,none', '-1,-1,-1,-1,', 'NaN,NaN,NaN,NaN,No finding'])
def test_placeholder_box_is_a_negative_sample(cells, write_table):
    table = write_table(f'{HEADER},class\n{ROW},cat\nb.jpg,{cells}')
    assert read_boxes(table) == {'a': [CAT], 'b': []}


def test_crowd_column_marks_an_ignored_region(write_table):
    (record,) = read_annotations(write_table(f'{HEADER},IsGroupOf\n{ROW},1')).records
    assert (record.boxes, record.ignored[0][:4]) == ((), BOX[:4])


@pytest.mark.parametrize(
    ('cells', 'expected'),
    [
        (('cat', 'N/A', 'nan'), {'a': ('cat',)}),
        (('cat', '0', ''), {'a': ('cat',), 'b': (), 'c': ()}),
        (('1', '0', 'NULL'), {'a': ('polyp',), 'b': ()}),
    ],
)
def test_missing_values_are_not_tags(cells, expected, write_table):
    table = write_table('image,label\na.jpg,{}\nb.jpg,{}\nc.jpg,{}'.format(*cells))
    assert {record.name: record.tags for record in read_annotations(table).records} == expected
    assert 'not used' in collect_warnings(table)[0]


def test_check_and_convert_take_columns(write_table, tmp_path):
    table, out = write_table(f'{HEADER},kind\n{ROW},cat'), tmp_path / 'out.json'
    assert run_cli('convert', table, '--out', out).status == 1
    assert run_cli('convert', table, '--out', out, '--columns', 'class=kind').status == 0
    assert json.loads(out.read_text())['categories'][0]['name'] == 'cat'
    result = run_cli('check', table, '--json', '--columns', 'class=kind', '--sheet', f'{out}.png')
    assert json.loads(result.out)['classes'] == dict(cat=1)
