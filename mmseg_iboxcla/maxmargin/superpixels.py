"""Superpixels, their pooled features and their label constraints."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmseg.structures import SegDataSample
from skimage.segmentation import slic
from torch import Tensor

from mmseg_iboxcla.maxmargin.assignment import Constraints
from mmseg_iboxcla.structures.geometry import round_boxes
from mmseg_iboxcla.structures.records import IGNORE_INDEX

_MAX_SLIC_PIXELS = 224 * 160


class Superpixels(NamedTuple):
    """`ids` is an `(h, w)` map, at a reduced size, of the rows of the `(n, D)` `features`."""

    ids: np.ndarray
    features: np.ndarray


def compute_superpixels(image: np.ndarray, count: int) -> np.ndarray:
    """Segment an `(H, W, 3)` image into about `count` SLIC superpixels, numbered from 0."""
    scale = min(1.0, (_MAX_SLIC_PIXELS / image[..., 0].size) ** 0.5)
    resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return slic(resized, count, compactness=15, max_num_iter=5, start_label=0).astype(np.int32)


def pool_features(levels: Sequence[Tensor], ids: np.ndarray) -> np.ndarray:
    """Average each normalized `(C, h, w)` level over each superpixel, and concatenate them."""
    members = F.one_hot(torch.from_numpy(ids).long()).permute(2, 0, 1).to(levels[0].device).float()
    sizes = {(level.shape[1], level.shape[2]) for level in levels}
    fractions = {size: F.adaptive_avg_pool2d(members, size) for size in sizes}
    means = []
    for level in levels:
        weights = F.normalize(fractions[level.shape[1], level.shape[2]].flatten(1), p=1)
        means.append(weights @ F.normalize(level.float().flatten(1), dim=0).T)
    return torch.cat(means, dim=1).half().cpu().numpy()


def build_constraints(
    sample: SegDataSample, ids: np.ndarray, num_classes: int, has_background: bool
) -> Constraints:
    """Build the set `S` from a sample's tags, boxes or known pixels. Unlabelled allows all."""
    count, shape = ids.max() + 1, sample.img_shape
    ids = cv2.resize(ids, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if 'gt_tags' in sample and sample.gt_tags.any():
        return Constraints.from_tags(sample.gt_tags.cpu().numpy(), count)
    if 'gt_instances' in sample:
        boxes, labels = (sample.gt_instances[key].cpu().numpy() for key in ('bboxes', 'labels'))
        members = _find_box_members(round_boxes(boxes, shape), ids, count)
        return Constraints.from_boxes(members, labels, num_classes, has_background)
    allowed = np.ones((count, num_classes), bool)
    if 'gt_sem_seg' in sample:
        mask = sample.gt_sem_seg.data[0].cpu().numpy()
        cells = (ids * num_classes + mask)[mask != IGNORE_INDEX]
        votes = np.bincount(cells, minlength=allowed.size).reshape(allowed.shape)
        voted = np.flatnonzero(votes.any(1))
        allowed[voted] = np.eye(num_classes, dtype=bool)[votes[voted].argmax(1)]
    return Constraints.from_allowed_classes(allowed)


def _find_box_members(boxes: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """Flag `(boxes, n)` superpixels at least half inside, or else the one with most overlap."""
    areas = np.bincount(ids.ravel(), minlength=count).clip(1)
    inside = [np.bincount(ids[y1:y2, x1:x2].ravel(), minlength=count) for x1, y1, x2, y2 in boxes]
    fractions = np.reshape(inside, (-1, count)) / areas
    return fractions >= np.minimum(0.5, fractions.max(1, keepdims=True))
