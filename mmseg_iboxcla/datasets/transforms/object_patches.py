"""Negative samples and additional small objects, synthesized from the training labels."""

import math
import random
from itertools import takewhile

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset, Compose
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.structures.geometry import extract_boxes
from mmseg_iboxcla.structures.records import IGNORE_INDEX

_MARGIN = 1.5  # Patch size divided by the size of its opaque center.
_MAX_OBJECT_AREA = 0.2  # As a fraction of the image. Larger objects are not erased or pasted.
_BORDER_LEVEL = 32  # Darker pixels are taken for the border around the field of view.
_MAX_ATTEMPTS = 8


@TRANSFORMS.register_module()
class RandomObjectPatches(BaseTransform):
    """Erase a sample's objects, and paste objects and background from other samples.

    It precedes the geometric augmentations. Samples without boxes or a complete mask are
    unchanged. Patches come from the other samples of a `WeakDataset`, and in any other dataset
    from the sample itself.

    Args:
        erase_prob: Probability of covering all objects with background, which makes a negative
            sample. Samples with an object over a fifth of the image are skipped.
        paste_prob: Probability of adding an object to a sample that has some.
        negative_paste_prob: The same for a negative sample, so that the appearance of the
            negative samples' source does not predict their label.
        decoy_prob: Probability of pasting background on background, so that a seam does not
            predict the label.
        size_range: Range of a pasted object's size, as a fraction of the image's.
    """

    box_safe = True

    def __init__(
        self,
        erase_prob: float = 0.25,
        paste_prob: float = 0.3,
        negative_paste_prob: float = 0.3,
        decoy_prob: float = 0.25,
        size_range: tuple[float, float] = (0.06, 0.3),
    ) -> None:
        self.erase_prob, self.paste_prob = erase_prob, paste_prob
        self.negative_paste_prob, self.decoy_prob = negative_paste_prob, decoy_prob
        for key, value in vars(self).items():
            if not 0 <= value <= 1:
                raise UserError(f'{key} must be in [0, 1], got {value}.')
        if not 0 < size_range[0] <= size_range[1] <= 1:
            raise UserError(f'size_range must be an increasing pair in (0, 1], got {size_range}.')
        self.size_range = size_range
        self.dataset: BaseDataset | None = None

    def transform(self, results: dict) -> dict:
        boxes = _get_boxes(results)
        if boxes is None:
            return results
        original = dict(results)
        for key in ('img', *results.get('seg_fields', ())):
            results[key] = results[key].copy()
        if len(boxes) and random.random() < self.erase_prob:
            boxes = self._erase_objects(results, boxes, original)
        if random.random() < (self.paste_prob if len(boxes) else self.negative_paste_prob):
            boxes = self._paste_object(results, boxes, original)
        if random.random() < self.decoy_prob:
            size = self._sample_size() * _MARGIN * _get_size(results['img'])
            window = _sample_free_window(results['img'], boxes, size)
            if window is not None and (patch := self._sample_background(original)) is not None:
                blend_patch(results['img'], patch, window)
        return results

    def _sample_size(self) -> float:
        return math.exp(random.uniform(*np.log(self.size_range)))

    def _load_donor(self, original: dict) -> dict:
        """Load a random sample through the transforms that precede this one."""
        if self.dataset is None:
            return original
        steps = takewhile(lambda step: step is not self, self.dataset.pipeline.transforms)
        return Compose(list(steps))(self.dataset.get_data_info(random.randrange(len(self.dataset))))

    def _sample_background(self, original: dict, fraction: float = 0.25) -> np.ndarray | None:
        """Crop a patch with no object, of about `fraction` of its image's size."""
        for _ in range(_MAX_ATTEMPTS):
            donor = self._load_donor(original)
            size = min(fraction * random.uniform(0.6, 1.5), 0.5) * _get_size(donor['img'])
            if (boxes := _get_boxes(donor)) is None:
                continue
            if (window := _sample_free_window(donor['img'], boxes, size)) is not None:
                return _crop_window(donor['img'], window)
        return None

    def _erase_objects(self, results: dict, boxes: np.ndarray, original: dict) -> np.ndarray:
        """Cover every object or none, and return the remaining boxes."""
        areas = _compute_areas(boxes, results['img'])
        if areas.sum() > _MAX_OBJECT_AREA:
            return boxes
        patch = self._sample_background(original, _MARGIN * math.sqrt(areas.max()))
        if patch is None:
            return boxes
        for box in boxes:
            blend_patch(results['img'], patch, _scale_box(box, 1.05 * _MARGIN))
        for key in results.get('seg_fields', ()):
            results[key][:] = 0
        for key in {'gt_bboxes', 'gt_bboxes_labels'} & results.keys():
            results[key] = results[key][:0]
        return boxes[:0]

    def _paste_object(self, results: dict, boxes: np.ndarray, original: dict) -> np.ndarray:
        """Paste a donor's object with its labels, and return the boxes that include it."""
        image = results['img']
        for _ in range(_MAX_ATTEMPTS):
            donor = self._load_donor(original)
            if len(boxes) and _get_label_keys(donor) != _get_label_keys(results):
                continue
            if (index := _sample_isolated_object(donor)) is None:
                continue
            box = _get_boxes(donor)[index]  # type: ignore[index]
            size = (box[2:] - box[:2]) / _get_size(donor['img'])
            scale = min(self._sample_size() / math.sqrt(size.prod()), 1.3)
            window = _sample_free_window(image, boxes, scale * _MARGIN * size * _get_size(image))
            if window is None:
                continue
            if not len(boxes):
                _reset_labels(results, donor)
            source = _scale_box(box, _MARGIN)
            blend_patch(image, _crop_window(donor['img'], source), window)
            x1, y1, x2, y2 = window
            for key in donor.get('seg_fields', ()):
                labels, method = _crop_window(donor[key], source), cv2.INTER_NEAREST_EXACT
                results[key][y1:y2, x1:x2] = cv2.resize(
                    labels, (x2 - x1, y2 - y1), interpolation=method
                )
            stretch = (window[2:] - window[:2]) / (source[2:] - source[:2])
            pasted = (box.reshape(2, 2) - source[:2]) * stretch + window[:2]
            boxes = np.vstack([boxes, pasted.ravel()]).astype(np.float32)
            if 'gt_bboxes' in donor:
                labels = np.append(results['gt_bboxes_labels'], donor['gt_bboxes_labels'][index])
                results.update(gt_bboxes=boxes, gt_bboxes_labels=labels)
            break
        return boxes


def blend_patch(image: np.ndarray, patch: np.ndarray, window: np.ndarray) -> None:
    """Feather `patch` into `window` of `image`, in place, matching their colors on the margin."""
    target = _crop_window(image, window).astype(np.float32)
    size = target.shape[1::-1]
    source = cv2.resize(patch, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    coarse = [cv2.resize(x, (16, 16), interpolation=cv2.INTER_AREA) for x in (target, source)]
    is_lit = np.minimum(*(x.max(2, keepdims=True) for x in coarse)) > _BORDER_LEVEL
    margins = [(x + 8) * is_lit * (_build_alpha(16, 16) < 0.99) for x in coarse]
    target_color, source_color = (
        cv2.GaussianBlur(x, (0, 0), 3) + 0.3 * x.mean((0, 1)) + 1e-3 for x in margins
    )
    source *= cv2.resize((target_color / source_color).clip(0.5, 2), size)
    blended = (target + _build_alpha(*size) * (source - target)).clip(0, 255)
    x1, y1, x2, y2 = window.clip(0, np.tile(_get_size(image), 2))
    image[y1:y2, x1:x2] = _crop_window(blended, np.array([x1, y1, x2, y2]) - np.tile(window[:2], 2))


def _build_alpha(width: int, height: int) -> np.ndarray:
    """Build `(height, width, 1)` opacities: 1 in the center, falling to 0 across the margin."""
    columns, rows = (
        ((1 - np.abs(np.linspace(-1, 1, length, dtype=np.float32))) / (1 - 1 / _MARGIN)).clip(0, 1)
        for length in (width, height)
    )
    return np.outer(rows, columns)[..., None]


def _get_size(image: np.ndarray) -> np.ndarray:
    return np.array(image.shape[1::-1])


def _get_boxes(sample: dict) -> np.ndarray | None:
    """Get the boxes of all objects, or `None` where the labels leave some pixels unknown."""
    if 'gt_bboxes' in sample:
        return sample['gt_bboxes']
    mask = sample.get('gt_seg_map')
    return None if mask is None or mask.max() == IGNORE_INDEX else extract_boxes(mask, 1)[0]


def _get_label_keys(sample: dict) -> set[str]:
    return {'gt_bboxes', 'gt_seg_map', 'gt_prior'} & sample.keys()


def _reset_labels(results: dict, donor: dict) -> None:
    """Give a negative sample empty labels of the types that `donor` has."""
    for key in _get_label_keys(results):
        del results[key]
    results['seg_fields'] = list(donor.get('seg_fields', ()))
    for key in results['seg_fields']:
        results[key] = np.zeros(results['img'].shape[:2], np.uint8)
    results['gt_bboxes_labels'] = np.zeros(0, np.int64)
    results['prior_weight'] = donor.get('prior_weight', 0.0)


def _compute_areas(boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    return ((boxes[:, 2:] - boxes[:, :2]) / _get_size(image)).prod(1)


def _scale_box(box: np.ndarray, factor: float) -> np.ndarray:
    """Scale `box` about its center, and round it outward to whole pixels."""
    center, radius = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * factor / 2
    return np.hstack([np.floor(center - radius), np.ceil(center + radius)]).astype(int)


def _count_overlaps(window: np.ndarray, boxes: np.ndarray) -> int:
    return int(((boxes[:, :2] < window[2:]) & (boxes[:, 2:] > window[:2])).all(1).sum())


def _crop_window(image: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Crop `window`, repeating the edge pixels where it extends beyond the image."""
    x1, y1, x2, y2 = window
    rows = image.take(np.arange(y1, y2), axis=0, mode='clip')
    return rows.take(np.arange(x1, x2), axis=1, mode='clip')


def _sample_isolated_object(sample: dict) -> int | None:
    """Draw a box's index, or `None` if it is large, or is near an edge or another object."""
    boxes = _get_boxes(sample)
    if boxes is None or not len(boxes):
        return None
    index = random.randrange(len(boxes))
    corners = boxes[index].reshape(2, 2) / _get_size(sample['img'])
    is_small = 0 < _compute_areas(boxes, sample['img'])[index] <= _MAX_OBJECT_AREA
    is_isolated = _count_overlaps(_scale_box(boxes[index], _MARGIN), boxes) == 1
    return index if is_small and is_isolated and np.abs(corners - 0.5).max() < 0.49 else None


def _sample_free_window(
    image: np.ndarray, boxes: np.ndarray, size: np.ndarray
) -> np.ndarray | None:
    """Draw a window of `size` that avoids `boxes` and the black border, if one is found."""
    size = size.astype(int)
    slack = _get_size(image) - size
    if size.min() < 4 or slack.min() < 0:
        return None
    for _ in range(_MAX_ATTEMPTS):
        corner = np.array([random.randint(0, limit) for limit in slack.tolist()])
        x1, y1, x2, y2 = window = np.hstack([corner, corner + size])
        is_border = image[y1:y2:4, x1:x2:4].max(2) < _BORDER_LEVEL
        if not _count_overlaps(window, boxes) and is_border.mean() < 0.1:
            return window
    return None
