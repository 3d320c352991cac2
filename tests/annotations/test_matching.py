"""Masks pair with images, each label goes to its own image, and unused files are counted."""

import numpy as np
import pytest

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.fileio.directory_listing import DirectoryListing
from tests.annotations import writers
from tests.annotations.test_formats import BOX, collect_errors, collect_warnings, read_boxes
from tests.helpers import make_rectangle_mask, write_file

HEADER = 'image,xmin,ymin,xmax,ymax\n'
YOLO_LINE = '0 0.3125 0.375 0.3125 0.41666667'


def write_images(root, *files):
    for file in files:
        write_file(root / file)


def write_masks(root, *files):
    for file in files:
        write_file(root / file, make_rectangle_mask())


@pytest.mark.parametrize(
    'files',
    [
        ('Ann Lee/x.jpg', 'Lee/x.jpg', 'open-label trial/x.jpg', 'segmentation_study/x.jpg'),
        ('with_mask/1.jpg', 'with/1.jpg', 'without_mask/1.jpg'),
        ('GT/a.jpg', 'images/b.jpg'),
        ('bottle.jpg', 'bottle_label.jpg', '1.jpg', 'p1.jpg'),
    ],
)
def test_photographs_are_images_under_any_name(files, tmp_path):
    write_images(tmp_path, *files)
    assert DirectoryListing(tmp_path).image_files == sorted(files)


@pytest.mark.parametrize(
    ('image_directory', 'mask_directory'),
    [('Bilder', 'Masken'), ('images', 'outlines'), ('ISIC_Input', 'ISIC_GroundTruth')],
)
def test_masks_are_found_by_pairing(image_directory, mask_directory, tmp_path):
    for video in ('a', 'b'):
        write_images(tmp_path, f'{image_directory}/{video}/1.jpg')
        write_masks(tmp_path, f'{mask_directory}/{video}/1.png')
    pairs = [(record.image, record.mask.path) for record in read_annotations(tmp_path).records]
    assert pairs == [
        (f'{tmp_path}/{image_directory}/{v}/1.jpg', f'{tmp_path}/{mask_directory}/{v}/1.png')
        for v in 'ab'
    ]


def test_named_masks_pair_with_images_in_the_parent_directory(tmp_path):
    write_images(tmp_path, 'a.jpg')
    write_masks(tmp_path, 'expert_masks/a.png')
    assert read_boxes(tmp_path) == {'a': [BOX]}


def test_masks_pair_with_a_separate_image_directory(tmp_path):
    write_images(tmp_path, 'photos/a.jpg')
    write_masks(tmp_path, 'drawn/a.png')
    assert read_boxes(tmp_path / 'drawn', images=tmp_path / 'photos') == {'a': [BOX]}


def test_mask_without_any_image_is_an_error(tmp_path):
    write_images(tmp_path, 'images/a.jpg')
    write_masks(tmp_path, 'masks/b.png')
    assert "b.png: there is no image 'b'" in collect_errors(tmp_path)[0]


@pytest.mark.parametrize(
    ('present', 'missing'),
    [
        ('day1/1.jpg', 'day2/1.jpg'),
        ('monday/1.jpg', 'friday/1.jpg'),
        ('C:\\old\\day1\\1.jpg', 'C:\\old\\day2\\1.jpg'),
        ('/old/monday/1.jpg', '/old/friday/1.jpg'),
    ],
)
def test_row_of_a_missing_image_goes_to_no_other(present, missing, tmp_path):
    write_images(tmp_path, 'day1/1.jpg' if 'day1' in present else 'monday/1.jpg')
    write_file(tmp_path / 'a.csv', f'{HEADER}{present},10,8,30,28\n{missing},1,1,9,9')
    (error,) = collect_errors(tmp_path)
    assert 'a.csv:3' in error
    assert len(read_annotations(tmp_path).records[0].boxes) == 1


@pytest.mark.parametrize(
    ('images', 'labels'),
    [
        (['images/day1/1.jpg'], ['labels/day2/1.txt']),
        (['train/images/1.jpg', 'valid/images/2.jpg'], ['valid/labels/1.txt']),
        (
            ['images/monday/1.jpg', 'images/monday/2.jpg'],
            ['labels/friday/1.txt', 'labels/monday/2.txt'],
        ),
    ],
)
def test_label_file_of_a_missing_image_goes_to_no_other(images, labels, tmp_path):
    write_images(tmp_path, *images)
    for file in labels:
        write_file(tmp_path / file, YOLO_LINE)
    (error,) = collect_errors(tmp_path)
    assert f"{labels[0]}: there is no image '1'" in error


def test_label_file_lists_only_the_images_of_its_directory(tmp_path):
    write_images(tmp_path, 'north/a.jpg', 'south/b.jpg')
    write_file(tmp_path / 'south/boxes.csv', f'{HEADER}a.jpg,10,8,30,28')
    assert "there is no image 'a.jpg'" in collect_errors(tmp_path)[0]


def test_renamed_directories_and_encoded_names_match(tmp_path):
    write_images(tmp_path, 'pictures/é 1.jpg')
    write_file(tmp_path / 'export/%C3%A9%201.txt', YOLO_LINE)
    assert read_boxes(tmp_path) == {'pictures/é 1': [BOX]}
    table = write_file(tmp_path / 'a.csv', f'{HEADER}/home/old/é 1.jpg,10,8,30,28')
    assert read_boxes(table) == {'pictures/é 1': [BOX]}


def test_unsupported_image_type_is_named(tmp_path):
    write_file(tmp_path / 'a.heic', b'\0')
    write_file(tmp_path / 'a.csv', f'{HEADER}a.heic,10,8,30,28')
    assert 'the type of a.heic is not supported' in collect_errors(tmp_path)[0]


@pytest.mark.parametrize('file', ['export.json', 'north/a.xml', 'boxes.xlsx', 'south/b.txt'])
def test_unknown_annotations_do_not_make_directories_tags(file, tmp_path):
    write_images(tmp_path, 'north/a.jpg', 'south/c.jpg')
    write_file(tmp_path / file, '<regions/>' if file.endswith('.xml') else '{"regions": []}')
    assert f'the format of {file} is not recognized' in collect_errors(tmp_path)[0]
    assert read_annotations(tmp_path, 'tags').classes == ['north', 'south']


def test_unused_files_and_unlabeled_images_are_counted(tmp_path):
    writers.write_dataset(writers.write_voc, tmp_path, {'a': [BOX]})
    write_images(tmp_path, 'images/b.jpg', 'images/c.jpg')
    for file in ('one.json', 'two.json', 'exam.mp4'):
        write_file(tmp_path / file, '{}')
    for options in ({}, dict(images=tmp_path / 'images')):
        unlabeled, videos, documents = collect_warnings(tmp_path, **options)
        assert '2 of 3 images have no label' in unlabeled
        assert 'exam.mp4: .mp4 files: 1 not used' in videos
        assert 'one.json: .json files: 2 not used' in documents


def test_polypgen_as_downloaded(tmp_path):
    line = 'polyp 10 8 30 28'
    write_images(tmp_path, 'data_C3/images_C3/C3_00489].jpg', 'imagesAll_positive/C3_00489].jpg')
    write_masks(tmp_path, 'data_C3/masks_C3/C3_00489_mask.jpg')
    write_images(tmp_path, 'sequenceData/negativeOnly/seq1_neg/Image_7.jpg')
    write_file(tmp_path / 'dataDetails/dataDetails_C3.csv', 'image,annotations\nC3_00489].jpg,1')
    for number in (2, 3):
        directory = tmp_path / f'sequenceData/positive/seq{number}'
        for stem in (f'{number}_endocv2021_positive_{frame}' for frame in (69, 104)):
            write_images(directory, f'images_seq{number}/{stem}.jpg')
            write_images(directory, f'bbox_image_seq{number}/{stem}_bbox.jpg')
            write_masks(directory, f'masks_seq{number}/{stem}_mask.jpg')
            write_file(directory / f'bbox_seq{number}/{stem}.txt', line)
            write_file(directory / f'masks_seq{number}/{stem}_mask.txt', line)
    assert list(read_boxes(tmp_path).values()) == [[BOX], [], *[[BOX]] * 4]
    videos = [record.video for record in read_annotations(tmp_path).records]
    assert videos[0] is None
    assert read_annotations(tmp_path).records[-1].patient == 'recording 3'
    assert videos[1] != videos[2] == videos[3] != videos[4] == videos[5]


def test_sun_seg_as_downloaded(tmp_path):
    for split, clip in (('TrainDataset', 'case1_1'), ('TestEasyDataset/Unseen', 'case2_3')):
        directory = tmp_path / split
        write_images(directory, f'Frame/{clip}/case_M_2018_image0001.jpg')
        for kind in ('GT', 'Edge', 'Scribble', 'Polygon'):
            write_masks(directory, f'{kind}/{clip}/case_M_2018_image0001.png')
        write_file(directory / 'Detection/bbox_annotation.json', '{"images": [], "annotation": []}')
        write_file(directory / 'Classification/classification.txt', f'{clip}/a.jpg adenoma')
    assert list(read_boxes(tmp_path).values()) == [[BOX], [BOX]]
    assert [record.split for record in read_annotations(tmp_path).records] == ['test', 'train']
    assert any('.png files: 6 not used' in warning for warning in collect_warnings(tmp_path))


def test_real_colon_as_downloaded(tmp_path):
    for video in ('001-001', '001-002'):
        writers.write_voc(tmp_path, {f'{video}_7': [BOX], f'{video}_8': []})
        (tmp_path / 'Annotations').rename(tmp_path / f'{video}_annotations')
        write_images(tmp_path / f'{video}_frames', f'{video}_7.jpg', f'{video}_8.jpg')
    write_file(tmp_path / 'video_info.csv', 'unique_video_name,age,fps\n001-001,55,25')
    assert list(read_boxes(tmp_path).values()) == [[BOX], [], [BOX], []]
    videos = [record.video for record in read_annotations(tmp_path).records]
    assert videos == ['001-001', '001-001', '001-002', '001-002']


def test_kvasir_capsule_as_downloaded(tmp_path):
    corners, no_box = '10;8;30;8;30;28;10;28', ';' * 7
    rows = [
        ('ab_1', 'Pylorus', no_box),
        ('ab_1', 'Ulcer', corners),
        ('ab_2', 'Ulcer', no_box),
        ('cd_1', 'Normal clean mucosa', no_box),
    ]
    text = 'filename;video_id;frame_number;finding_category;finding_class;x1;y1;x2;y2;x3;y3;x4;y4\n'
    for stem, name, cells in rows:
        write_images(tmp_path, f'labelled_images/{name}/{stem}.jpg')
        text += f'{stem}.jpg;{stem[:2]};{stem[-1]};Luminal;{name};{cells}\n'
    write_file(tmp_path / 'metadata.csv', text)
    assert list(read_boxes(tmp_path).values()) == [[], [(*BOX[:4], 'Ulcer')]]
    assert [record.video for record in read_annotations(tmp_path).records] == ['cd', 'ab']
    warnings = ' '.join(collect_warnings(tmp_path))
    assert 'images with a class but without its box: 1 not used' in warnings
    assert 'columns are not used: frame_number, finding_category' in warnings


def test_msrc_as_downloaded(tmp_path):
    mask = np.full((48, 64, 3), (0, 128, 0), np.uint8)
    write_images(tmp_path, 'Images/1_1_s.bmp', 'SegmentationsGTHighQuality/1_1_s.bmp')
    write_file(tmp_path / 'GroundTruth/1_1_s_GT.bmp', mask)
    write_file(tmp_path / 'SegmentationsGTHighQuality/1_1_s_HQGT.bmp', mask)
    assert read_annotations(tmp_path).format == 'msrc'
    assert read_boxes(tmp_path) == {'1_1_s': [(0, 0, 64, 48, 'grass')]}


def test_cvat_project_and_mask_exports(tmp_path):
    shape = '<box label="polyp" xtl="10" ytl="8" xbr="30" ybr="28"/>'
    images = (
        f'<image name="a.jpg" subset="Train">{shape}</image><image name="a.jpg" subset="Test"/>'
    )
    write_file(tmp_path / 'project/annotations.xml', f'<annotations>{images}</annotations>')
    write_images(tmp_path / 'project/images', 'Train/a.jpg', 'Test/a.jpg')
    assert read_boxes(tmp_path / 'project') == {'Test/a': [], 'Train/a': [BOX]}
    write_images(tmp_path, 'task/JPEGImages/a.png')
    write_file(tmp_path / 'task/labelmap.txt', 'background:0,0,0::\nsnare:200,40,90::')
    for kind, color in dict(Class=(200, 40, 90), Object=(128, 0, 0)).items():
        write_file(tmp_path / f'task/Segmentation{kind}/a.png', make_rectangle_mask(value=color))
    assert read_boxes(tmp_path / 'task') == {'a': [(*BOX[:4], 'snare')]}
