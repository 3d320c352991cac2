import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.datasets import (
    BoundScribbles,
    BoxToMask,
    MaskToBox,
    MaskToMixedLabels,
    MaskToPoints,
    MaskToScribbles,
    MaskToTags,
    RandomFlipTurn,
    RandomZoom,
)
from mmseg_iboxcla.demo.frames import generate_frame
from mmseg_iboxcla.structures.geometry import extract_boxes
from tests.helpers import make_rectangle_mask


def make_sample(mask):
    return dict(img=np.dstack([mask * 255] * 3), gt_seg_map=mask, seg_fields=['gt_seg_map'])


def test_mask_to_box_discards_the_mask_and_small_components():
    mask = (
        make_rectangle_mask((10, 8, 30, 28), 1)
        + make_rectangle_mask((40, 30, 64, 48), 2)
        + make_rectangle_mask((0, 0, 3, 3), 1)
    )
    results = MaskToBox()(make_sample(mask))
    assert 'gt_seg_map' not in results
    assert results['gt_bboxes'].tolist() == [[10, 8, 30, 28], [40, 30, 64, 48]]
    assert results['gt_bboxes_labels'].tolist() == [1, 2]


def test_single_small_object_is_kept():
    assert MaskToBox()(make_sample(make_rectangle_mask((5, 5, 7, 7), 1)))['gt_bboxes'].tolist() == [
        [5, 5, 7, 7]
    ]


def test_box_to_mask_fills_each_class_and_keeps_a_pixel_of_any_box():
    boxes = np.array([[10, 8, 30, 28], [63.8, 5.1, 64, 5.2]])
    results = dict(
        img=make_rectangle_mask(), gt_bboxes=boxes, gt_bboxes_labels=[1, 2], num_classes=3
    )
    filled = BoxToMask()(results)['gt_box_masks']
    assert np.array_equal(
        filled, [make_rectangle_mask(value=1), make_rectangle_mask((63, 5, 64, 6), 1)]
    )


@pytest.mark.parametrize(
    ('transform', 'tolerance', 'max_stretch'),
    [(RandomFlipTurn(), 0, 1), (RandomZoom((96, 72), zoom=(0.5, 3)), 1.02, 1.2)],
)
@given(seed=st.integers(0, 10**6), x=st.integers(0, 44), y=st.integers(0, 32))
def test_augmentations_preserve_tight_boxes_and_aspect_ratio(
    transform, tolerance, max_stretch, seed, x, y
):
    results = make_sample(make_rectangle_mask((x, y, x + 20, y + 16), 1))
    results['gt_bboxes'], _ = extract_boxes(results['gt_seg_map'])
    random.seed(seed)
    results = transform(results)
    for pixels in (results['gt_seg_map'], (results['img'][..., 0] > 127).view(np.uint8)):
        np.testing.assert_allclose(results['gt_bboxes'], extract_boxes(pixels)[0], atol=tolerance)
    width, height = np.diff(results['gt_bboxes'].reshape(2, 2), axis=0)[0]
    # The 20x16 box keeps its aspect ratio, up to a transposition, the stretch and rounding.
    ratio = max(width, height) / min(width, height) / 1.25
    assert 0.96 / max_stretch < ratio < 1.04 * max_stretch


@pytest.mark.parametrize('transform_class', [MaskToPoints, MaskToScribbles])
@given(seed=st.integers(0, 999))
def test_strokes_are_sparse_correct_seeded_and_mark_every_component(transform_class, seed):
    _, mask = generate_frame(np.random.default_rng(seed), classes=3)
    strokes, again = (
        transform_class()(dict(make_sample(mask), name=str(seed)))['gt_seg_map'] for _ in range(2)
    )
    known = strokes != 255
    assert np.array_equal(strokes, again)
    assert np.array_equal(strokes[known], mask[known])
    assert known.mean() < 0.12
    for x1, y1, x2, y2 in extract_boxes(mask)[0].astype(int):
        assert (known & (mask > 0))[y1:y2, x1:x2].any()


def test_zoom_never_crops_an_object():
    """Class 1 surrounds class 2, so a crop would put class 2 on the image border."""
    for seed in range(50):
        mask = make_rectangle_mask((4, 4, 44, 34), 1) + make_rectangle_mask((6, 6, 42, 32), 1)
        random.seed(seed)
        zoomed = RandomZoom((128, 96), zoom=(1, 3))(make_sample(mask))['gt_seg_map']
        assert (zoomed == 2).any()
        assert not (np.r_[zoomed[0], zoomed[-1], zoomed[:, 0], zoomed[:, -1]] == 2).any()


def test_tags_replace_the_mask_and_prevent_cropping():
    results = MaskToTags()(dict(make_sample(make_rectangle_mask((0, 0, 4, 4), 2)), num_classes=3))
    assert (results['gt_tags'].tolist(), 'gt_seg_map' in results) == ([True, False, True], False)
    assert RandomZoom((64, 48), zoom=(3, 3))(results)['img'][:4, :4].all()


def test_scribble_is_not_converted_to_a_box():
    results = MaskToBox()(make_sample(np.uint8(255) - make_rectangle_mask(value=254)))
    assert 'gt_bboxes' not in results


def test_mixed_labels_produce_every_label_type():
    mix = MaskToMixedLabels(masks=1, boxes=1, scribbles=1, tags=1, none=1)
    label_types = set()
    for name in range(40):
        results = mix(dict(make_sample(make_rectangle_mask(value=1)), name=str(name)))
        keys = results.keys() & {'gt_seg_map', 'gt_bboxes', 'gt_tags'}
        label_types.add((*keys, int(np.max(results.get('gt_seg_map', 0)))))
    assert label_types == {
        ('gt_seg_map', 1),
        ('gt_seg_map', 255),
        ('gt_bboxes', 0),
        ('gt_tags', 0),
        (0,),
    }


def test_scribble_bounds_its_object_unless_there_is_an_isolated_click():
    def bound_scribbles(*boxes):
        mask = np.uint8(255) - sum(make_rectangle_mask(box, 254, (200, 200)) for box in boxes)
        return BoundScribbles(reach=1)(dict(gt_seg_map=mask))['gt_seg_map']

    stroke, click = (30, 50, 71, 51), (150, 150, 152, 152)
    assert bound_scribbles(stroke)[[50, 88, 92, 199], 50].tolist() == [1, 255, 0, 0]
    assert (bound_scribbles(stroke, (50, 60, 52, 62)) == 0).any()
    assert not (bound_scribbles(stroke, click) == 0).any()
    assert not (bound_scribbles(click) == 0).any()
