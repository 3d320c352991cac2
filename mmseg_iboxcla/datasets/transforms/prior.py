"""A box-prompted prior: SAM's masks for a sample's boxes, computed once and cached."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS
from torch.utils.data import get_worker_info

from mmseg_iboxcla.fileio.atomic_write import write_atomically
from mmseg_iboxcla.prior.box_masks import compose_class_mask
from mmseg_iboxcla.prior.sam import DEFAULT_INPUT_SIZE, DEFAULT_SAM_MODEL, BoxPrompter


@TRANSFORMS.register_module()
class BoxToPrior(BaseTransform):
    """Add `gt_prior`, SAM's masks clipped to the boxes, and their certainty, `prior_weight`.

    Use it before any augmentation. `PriorCacheHook` fills the cache before training starts.

    Args:
        model: The name of a SAM 2 model on the Hugging Face hub, or its directory.
        size: The side length of SAM's input, a multiple of 32.
        cache: The cache directory. Runs can share it, and it can be deleted at any time.
    """

    box_safe = True

    def __init__(
        self,
        model: str = DEFAULT_SAM_MODEL,
        size: int = DEFAULT_INPUT_SIZE,
        cache: str = 'work_dirs/prior_cache',
    ) -> None:
        self.model, self.size, self.cache = model, size, Path(cache)

    @cached_property
    def prompter(self) -> BoxPrompter:
        # A forked worker cannot initialize CUDA.
        return BoxPrompter(self.model, self.size, 'cpu' if get_worker_info() else None)

    def release_prompter(self) -> None:
        self.__dict__.pop('prompter', None)

    def transform(self, results: dict) -> dict:
        if not len(boxes := results.get('gt_bboxes', ())):
            return results
        image, labels = results['img'], results['gt_bboxes_labels']
        key = hashlib.sha256(Path(results['img_path']).read_bytes())
        key.update(repr((self.model, self.size, boxes.tolist(), labels.tolist())).encode())
        path = self.cache / f'{key.hexdigest()[:32]}.npz'
        if not path.exists():
            maps = self.prompter(np.ascontiguousarray(image[..., ::-1]), boxes)
            mask, objects = compose_class_mask(maps, boxes, labels, image.shape)
            with write_atomically(path, shared=True) as temporary_path:
                weight = np.mean([item.certainty for item in objects])
                np.savez_compressed(temporary_path, mask=mask, weight=weight)
        with np.load(path) as stored:
            results.update(gt_prior=stored['mask'], prior_weight=float(stored['weight']))
        results['seg_fields'] = [*results.get('seg_fields', ()), 'gt_prior']
        return results
