"""Write each format as its tool does. Images are `{stem: [(x1, y1, x2, y2, class)]}`."""

import json
from urllib.parse import quote

from tests.helpers import write_file

WIDTH, HEIGHT = 64, 48
CLASSES = ['polyp', 'ulcer']


def write_coco(root, images):
    document = dict(
        categories=[dict(id=7 + k, name=name) for k, name in enumerate(['unused', *CLASSES])],
        images=[
            dict(id=index, file_name=f'{stem}.jpg', width=WIDTH, height=HEIGHT)
            for index, stem in enumerate(images)
        ],
        annotations=[
            dict(
                image_id=index,
                category_id=8 + CLASSES.index(label),
                bbox=[x1, y1, x2 - x1, y2 - y1],
            )
            for index, boxes in enumerate(images.values())
            for x1, y1, x2, y2, label in boxes
        ],
    )
    write_file(root / 'labels.json', json.dumps(document))


def write_yolo(root, images):
    write_file(root / 'data.yaml', f'train: C:\\old\\images\nnames: {CLASSES}\n')
    for stem, boxes in images.items():
        lines = (
            f'{CLASSES.index(label)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} '
            f'{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n'
            for x1, y1, x2, y2, label in boxes
        )
        write_file(root / f'labels/{stem}.txt', ''.join(lines))


def write_voc(root, images):
    for stem, boxes in images.items():
        objects = ''.join(
            f'<object><name>{label}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>'
            f'<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n'
            for x1, y1, x2, y2, label in boxes
        )
        size = f'<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>'
        text = f'<annotation><filename>stale.png</filename>{size}\n{objects}</annotation>'
        write_file(root / f'Annotations/{stem}.xml', text)


def write_cvat(root, images):
    text = ''.join(
        f'<image name="{stem}.jpg" width="{WIDTH}" height="{HEIGHT}">'
        + ''.join(
            f'<box label="{label}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
            for x1, y1, x2, y2, label in boxes
        )
        + '</image>\n'
        for stem, boxes in images.items()
    )
    write_file(
        root / 'annotations.xml', f'<annotations><version>1.1</version>\n{text}</annotations>'
    )


def write_labelme(root, images):
    for stem, boxes in images.items():
        shapes = [
            dict(label=label, shape_type='rectangle', points=[[x1, y1], [x2, y2]])
            for x1, y1, x2, y2, label in boxes
        ]
        document = dict(shapes=shapes, imagePath=f'..\\old\\{stem}.jpg')
        document |= dict(imageWidth=WIDTH, imageHeight=HEIGHT)
        write_file(root / f'images/{stem}.json', json.dumps(document))


def build_label_studio_task(image, *values):
    size = dict(original_width=WIDTH, original_height=HEIGHT)
    results = [dict(id=f'r{k}', type='region', value=v, **size) for k, v in enumerate(values)]
    return dict(data=dict(image=image), annotations=[dict(result=results)])


def write_labelstudio(root, images):
    def build_value(x1, y1, x2, y2, label):
        x, width = 100 * x1 / WIDTH, 100 * (x2 - x1) / WIDTH
        y, height = 100 * y1 / HEIGHT, 100 * (y2 - y1) / HEIGHT
        return dict(x=x, y=y, width=width, height=height, rotation=0, rectanglelabels=[label])

    tasks = [
        build_label_studio_task(
            f'/data/local-files/?d=images/{quote(stem)}.jpg', *(build_value(*box) for box in boxes)
        )
        for stem, boxes in images.items()
    ]
    write_file(root / 'project-1.json', json.dumps(tasks))


def write_csv(root, images):
    rows = [
        f'C:\\Users\\old\\{stem}.jpg,{",".join(map(str, box))}\n'
        for stem, boxes in images.items()
        for box in boxes or [[''] * 5]
    ]
    write_file(root / 'boxes.csv', 'filename,xmin,ymin,xmax,ymax,class\n' + ''.join(rows))


def write_kvasir(root, images):
    keys = ('xmin', 'ymin', 'xmax', 'ymax', 'label')
    document = {
        stem: dict(
            width=WIDTH, height=HEIGHT, bbox=[dict(zip(keys, box, strict=True)) for box in boxes]
        )
        for stem, boxes in images.items()
    }
    write_file(root / 'kavsir_bboxes.json', json.dumps(document))


def write_polypgen(root, images):
    for stem, boxes in images.items():
        lines = (f'{label} {x1} {y1} {x2} {y2}\n' for x1, y1, x2, y2, label in boxes)
        write_file(root / f'bbox/{stem}_mask.txt', ''.join(lines))
        write_file(root / f'bbox_image/{stem}_mask_bbox.jpg')


def write_ldpolypvideo(root, images):
    for stem, boxes in images.items():
        lines = ''.join(f'{x1} {y1} {x2} {y2}\n' for x1, y1, x2, y2, _ in boxes)
        write_file(root / f'Annotations/{stem}.txt', f'{len(boxes)}\n{lines}')


def write_sun(root, images):
    lines = (
        f'{stem}.jpg '
        + (' '.join(f'{x1},{y1},{x2},{y2},0' for x1, y1, x2, y2, _ in boxes) or '0,0,0,0,1')
        for stem, boxes in images.items()
    )
    write_file(root / 'annotation_txt/case1.txt', '\n'.join(lines))


WRITERS = [
    write_coco,
    write_yolo,
    write_voc,
    write_cvat,
    write_labelme,
    write_labelstudio,
    write_csv,
    write_kvasir,
    write_polypgen,
    write_ldpolypvideo,
    write_sun,
]
SINGLE_CLASS_WRITERS = [write_ldpolypvideo, write_sun]


def write_dataset(writer, root, images):
    for stem in images:
        write_file(root / f'images/{stem}.jpg', size=(WIDTH, HEIGHT))
    writer(root, images)
    return root
