"""The labels of a batch as tensors, which every loss reads."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from mmseg.utils import SampleList
from torch import Tensor

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.structures.records import IGNORE_INDEX


@dataclass
class LossTargets:
    """A batch's labels. A field that no sample has is `None`.

    Attributes:
        box_masks: The box-filled masks `b`, `(B, K, H, W)`; zero for a sample without boxes.
        has_boxes: `(B,)`, which distinguishes a negative sample from one without box labels.
        masks: `(B, H, W)` class indices; `IGNORE_INDEX` for unlabeled pixels.
        tags: `(B, 1 + K)` flags, background first; none is set for a sample without tags.
        incomplete: `(B,)`, the samples that have neither boxes nor a dense mask.
        bboxes: `(M, 4)`, all of the batch's boxes, in pixels.
        box_map_indices: `(M,)`, each box's index into the `B * K` flattened maps.
        prior: `(B, H, W)` class indices that a model predicted from the boxes.
        prior_weights: `(B,)`, the weight of `prior`; zero for a sample without one.
        sample_weights: `(B,)`, each sample's weight in every loss.
    """

    box_masks: Tensor | None = None
    has_boxes: Tensor | None = None
    masks: Tensor | None = None
    tags: Tensor | None = None
    incomplete: Tensor | None = None
    bboxes: Tensor | None = None
    box_map_indices: Tensor | None = None
    prior: Tensor | None = None
    prior_weights: Tensor | None = None
    sample_weights: Tensor | float = 1.0

    @classmethod
    def from_data_samples(cls, samples: SampleList, device: torch.device) -> 'LossTargets':
        if any('gt_instances' in sample and 'gt_box_masks' not in sample for sample in samples):
            raise UserError('The pipeline gives boxes: add BoxToMask before PackWeakInputs.')

        def build_tensor(values: list) -> Tensor | None:
            return torch.tensor(values).to(device, non_blocking=True) if any(values) else None

        masks = _stack_field(samples, 'gt_sem_seg', IGNORE_INDEX)
        prior = _stack_field(samples, 'gt_prior', IGNORE_INDEX)
        targets = cls(
            has_boxes=build_tensor(['gt_box_masks' in sample for sample in samples]),
            masks=None if masks is None else masks[:, 0],
            tags=_stack_field(samples, 'gt_tags', 0),
            incomplete=build_tensor([sample.get('incomplete', False) for sample in samples]),
            prior=None if prior is None else prior[:, 0].long(),
            prior_weights=build_tensor([sample.get('prior_weight', 0.0) for sample in samples]),
        )
        if (box_masks := _stack_field(samples, 'gt_box_masks', 0)) is not None:
            instances = {i: s.gt_instances for i, s in enumerate(samples) if 'gt_instances' in s}
            indices = [i * box_masks.shape[1] + item.labels - 1 for i, item in instances.items()]
            targets.box_masks = box_masks.float()
            targets.bboxes = torch.cat([item.bboxes for item in instances.values()])
            targets.box_map_indices = torch.cat(indices)
        return targets

    @cached_property
    def class_has_box(self) -> Tensor:
        """Whether each image has a box of each class, `(B, K)`."""
        assert self.box_masks is not None
        return self.box_masks.amax((2, 3)) > 0

    def get_known_classes(
        self, batch_size: int, class_count: int, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Get two `(B, K)` masks: the classes labeled as present, and those labeled as absent."""
        present, complete = torch.zeros(2, batch_size, class_count, dtype=torch.bool, device=device)
        if self.has_boxes is not None:
            present, complete = self.class_has_box, complete | self.has_boxes[:, None]
        if self.tags is not None:
            present, complete = present | self.tags[:, 1:], complete | self.tags.any(1, True)
        if self.masks is not None:
            indices = torch.arange(1, class_count + 1, device=device)[:, None]
            pixels = self.masks.flatten(1)[:, None]
            present = present | (pixels == indices).any(2)
            complete = complete | (pixels != IGNORE_INDEX).all(2)
        return present, complete & ~present

    def get_class_regions(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Get two masks of `like`'s shape `(B, K, h, w)`: where a class is, and where it is not.

        The first holds the class's boxes, its pixels or, for a tag, the image. The second keeps a
        margin of 4 cells from the first.
        """
        is_object, is_known = torch.zeros(2, *like.shape, dtype=torch.bool, device=like.device)
        size = like.shape[2], like.shape[3]
        if self.box_masks is not None and self.has_boxes is not None:
            is_object = F.adaptive_max_pool2d(self.box_masks, size) > 0
            is_known = is_known | self.has_boxes[:, None, None, None]
        if self.masks is not None:
            masks = F.interpolate(self.masks[:, None].float(), size, mode='nearest-exact')
            indices = torch.arange(1, like.shape[1] + 1, device=like.device)[:, None, None]
            is_object, is_known = is_object | (masks == indices), is_known | (masks != IGNORE_INDEX)
        if self.tags is not None:
            is_object = is_object | self.tags[:, 1:, None, None]
            is_known = is_known | self.tags.any(1)[:, None, None, None]
        is_near = F.max_pool2d(is_object.float(), 9, stride=1, padding=4) > 0
        return is_object, is_known & ~is_near


def _stack_field(samples: SampleList, field: str, fill_value: int) -> Tensor | None:
    """Stack `field` over the batch, using `fill_value` for samples without it."""
    maps = [sample.get(field).data if field in sample else None for sample in samples]
    example = next((data for data in maps if data is not None), None)
    if example is None:
        return None
    default = torch.full_like(example, fill_value)
    return torch.stack([default if data is None else data for data in maps])
