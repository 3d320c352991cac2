"""Transforms that load labels and pack them for the model.

Between transforms, a sample has `gt_seg_map` for a mask, scribbles or points; `gt_bboxes` and
`gt_bboxes_labels` for boxes; `gt_tags`, a flag for each class; or none of these, if unlabelled.
Boxes of shape `(0, 4)` mark a negative sample.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import InstanceData, PixelData
from mmseg.datasets import PackSegInputs
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.annotations.labels import load_boxes, load_mask
from mmseg_iboxcla.fileio.images import read_header
from mmseg_iboxcla.structures.geometry import fill_boxes
from mmseg_iboxcla.structures.records import IGNORE_INDEX


def set_mask(results: dict, mask: np.ndarray) -> None:
    results.update(gt_seg_map=mask, seg_fields=['gt_seg_map'])


def set_tags(results: dict, indices: Sequence[int]) -> None:
    tags = np.isin(np.arange(results.get('num_classes', 2)), indices)
    tags[0] |= results.get('has_background', True)
    results['gt_tags'] = tags


def load_record_boxes(results: dict) -> None:
    header = read_header(results['img_path'])
    boxes = load_boxes(results['record'], header, results['class_to_index'])
    results['gt_bboxes'], results['gt_bboxes_labels'] = boxes
    if results['record'].ignored and 'img' in results:
        # Box losses treat all pixels outside the boxes as background, so ignored ones are erased.
        image = results['img'] = results['img'].copy()
        mask = load_mask(results['record'], header, results['class_to_index'])
        mask = cv2.resize(mask, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        image[mask == IGNORE_INDEX] = image.mean((0, 1))


@TRANSFORMS.register_module()
class LoadLabels(BaseTransform):
    """Load the strongest label of the image: mask, boxes or tags. A no-op in inference."""

    box_safe = True

    def transform(self, results: dict) -> dict:
        record = results.get('record')
        if record is None:
            return results
        if record.has_mask:
            header = read_header(record.image)
            set_mask(results, load_mask(record, header, results['class_to_index']))
        elif record.boxes is not None:
            load_record_boxes(results)
        elif record.tags is not None:
            set_tags(results, [results['class_to_index'][tag] for tag in record.tags])
        return results


@TRANSFORMS.register_module()
class BoxToMask(BaseTransform):
    """Fill the boxes into `gt_box_masks`, a channel per foreground class, after augmentation."""

    box_safe = True

    def transform(self, results: dict) -> dict:
        if 'gt_bboxes' in results:
            boxes, labels = results['gt_bboxes'], results['gt_bboxes_labels']
            channel_count = results.get('num_classes', 2) - 1
            results['gt_box_masks'] = fill_boxes(boxes, labels, channel_count, results['img'].shape)
        return results


@TRANSFORMS.register_module()
class PackWeakInputs(PackSegInputs):
    """Pack as `PackSegInputs` does, plus the weak labels, the prior, `name` and `incomplete`."""

    box_safe = True

    def transform(self, results: dict) -> dict:
        packed = super().transform(results)
        sample = packed['data_samples']
        if 'name' in results:
            sample.set_metainfo(dict(name=results['name']))
        if 'gt_bboxes' in results:
            sample.gt_instances = InstanceData(
                bboxes=torch.tensor(results['gt_bboxes'], dtype=torch.float32),
                labels=torch.tensor(results['gt_bboxes_labels']),
            )
        if 'gt_box_masks' in results:
            sample.gt_box_masks = PixelData(data=torch.from_numpy(results['gt_box_masks']))
        if 'gt_prior' in results:
            sample.gt_prior = PixelData(data=torch.from_numpy(results['gt_prior'])[None])
            sample.set_metainfo(dict(prior_weight=results['prior_weight']))
        if 'gt_tags' in results:
            sample.gt_tags = torch.from_numpy(results['gt_tags'])
        mask = results.get('gt_seg_map')
        is_partial = 'gt_bboxes' not in results if mask is None else (mask == IGNORE_INDEX).any()
        sample.set_metainfo(dict(incomplete=bool(is_partial)))
        return packed
