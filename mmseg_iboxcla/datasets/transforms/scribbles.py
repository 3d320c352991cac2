"""Infer background pixels from the extent of scribbles."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.structures.records import IGNORE_INDEX

# As a fraction of the image diagonal. A shorter stroke does not indicate its object's size.
_MAX_CLICK_LENGTH = 0.03


@TRANSFORMS.register_module()
class BoundScribbles(BaseTransform):
    """Label unknown pixels as background if they are far from every foreground stroke.

    It assumes that a stroke spans most of each object. Images with an isolated click, and datasets
    without a background class, are unchanged.

    Args:
        reach: The maximum distance of an object from its stroke's center, in stroke diameters.
    """

    box_safe = True

    def __init__(self, reach: float = 0.85) -> None:
        self.reach = reach

    def transform(self, results: dict) -> dict:
        mask = results.get('gt_seg_map')
        if mask is None or not results.get('has_background', True):
            return results
        foreground = ((mask > 0) & (mask != IGNORE_INDEX)).view(np.uint8)
        in_range, clicks = np.zeros_like(mask), []
        for stroke in cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            (x, y), radius = cv2.minEnclosingCircle(stroke)
            if 2 * radius < _MAX_CLICK_LENGTH * np.hypot(*mask.shape):
                clicks.append((round(y), round(x)))
            else:
                cv2.circle(in_range, (round(x), round(y)), round(2 * radius * self.reach), 1, -1)
        if in_range.any() and all(in_range[click] for click in clicks):
            mask[(mask == IGNORE_INDEX) & (in_range == 0)] = 0
        return results
