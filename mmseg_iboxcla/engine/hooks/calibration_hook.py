"""Calibrating the confidence threshold when training ends."""

from collections.abc import Iterator

import torch
from mmengine.dist import broadcast_object_list, collect_results
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_iboxcla.engine.unwrap import unwrap_model
from mmseg_iboxcla.models.utils.calibration import (
    ImageConfidences,
    choose_threshold,
    collect_confidences,
)
from mmseg_iboxcla.structures.geometry import extract_boxes
from mmseg_iboxcla.utils.device import autocast


@HOOKS.register_module()
class CalibrationHook(Hook):
    """Set a `ConfidenceHead`'s threshold from the validation data, after the last iteration.

    It reads only boxes, and reduces a mask to those. The last checkpoint, the last validation and
    the model file all have the threshold.
    """

    priority = 'NORMAL'  # After the teacher's update, and before the checkpoint.

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        model = unwrap_model(runner)
        if not (self.is_last_train_iter(runner) and getattr(model, 'has_confidence_head', False)):
            return
        images: list[ImageConfidences | None] = []
        if runner.val_loop is not None:
            model.eval()
            sample_count = len(runner.val_dataloader.dataset)
            images = collect_results(list(_iter_confidences(runner)), sample_count) or []
            model.train()
        result = [choose_threshold([image for image in images if image is not None])]
        broadcast_object_list(result)  # Only the first rank has collected the results.
        for network in filter(None, (model.student, model.teacher)):
            network.get_buffer('presence_head.threshold').fill_(result[0].threshold)
        runner.logger.warning(result[0].description)


@torch.no_grad()
def _iter_confidences(runner: Runner) -> Iterator[ImageConfidences | None]:
    """Yield each of this rank's validation images' confidences, or `None` if it has no boxes."""
    model = unwrap_model(runner)
    for batch in runner.val_dataloader:
        batch = model.data_preprocessor(batch)
        with autocast(batch['inputs'].device):
            maps = model.predict_maps(batch['inputs'])
        for index, sample in enumerate(batch['data_samples']):
            if 'gt_instances' in sample:
                instances = sample.gt_instances.cpu().numpy()
                boxes, labels = instances.bboxes, instances.labels
            elif 'gt_sem_seg' in sample and not sample.get('incomplete'):
                boxes, labels = extract_boxes(sample.gt_sem_seg.data[0].byte().cpu().numpy())
            else:
                yield None
                continue
            logits, confidence = (
                maps[k][index].cpu().numpy() for k in ('raw_logits', 'confidence')
            )
            yield collect_confidences(logits, confidence, boxes, labels, sample.ori_shape)
