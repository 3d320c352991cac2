"""An encoder-decoder that learns from whatever labels each sample has."""

import copy
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, Literal

import torch
from mmengine.config import ConfigDict
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor, nn

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models.backbones.timm_backbone import infer_out_channels
from mmseg_iboxcla.models.decode_heads import ConfidenceHead, PresenceHead
from mmseg_iboxcla.models.segmentors.mean_teacher import MeanTeacherEncoderDecoder
from mmseg_iboxcla.models.utils.batch_augmentation import BatchAugmentation, average_tta_outputs
from mmseg_iboxcla.models.utils.box_refinement import refine_noisy_boxes
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.postprocessing import (
    TEST_CFG_DEFAULTS,
    suppress_foreground,
    validate_test_cfg,
)
from mmseg_iboxcla.structures.loss_targets import LossTargets
from mmseg_iboxcla.utils.device import autocast


@MODELS.register_module()
class WeakEncoderDecoder(MeanTeacherEncoderDecoder):
    """mmseg's `EncoderDecoder` with weak losses, and a frozen `teacher` if any of them needs one.

    Args:
        backbone: As in mmseg.
        decode_head: As in mmseg, with a channel for the background and for each class.
        neck: As in mmseg. Without `in_channels`, it gets those of the backbone.
        presence_head: A `ConfidenceHead` or `PresenceHead`, which suppresses false alarms.
        losses: Named `WeakLoss` configs, used in place of the head's own. `None` disables one.
        student_view: Arguments of the student's `BatchAugmentation`.
        teacher_view: Arguments of the teacher's `BatchAugmentation`.
        predict_with: The network that is validated, tested and saved in the model file.
        box_tolerance: Maximum error of a box's edges, as a fraction of its size.
        negative_weight: Weight of negative samples in `losses`, in a batch without tags.
        test_cfg: As in mmseg, with more keys. The logits are averaged over a view at each of
            `scales`, and divided by `temperature`. `presence` replaces the presence head's own
            threshold, and 0 disables it. `peak_weight` is the coefficient of the foreground logit
            in the confidence. `mixed_precision` tests in the device's fastest precision.
        **kwargs: Arguments of mmseg's `EncoderDecoder`, such as `data_preprocessor`.
    """

    STORED_KEYS = (*MeanTeacherEncoderDecoder.PARTS, 'test_cfg')  # Saved in the model file.

    def __init__(
        self,
        backbone: dict,
        decode_head: dict,
        neck: dict | None = None,
        presence_head: dict | None = None,
        losses: Mapping[str, dict | None] | None = None,
        student_view: dict | None = None,
        teacher_view: dict | None = None,
        predict_with: Literal['student', 'teacher'] = 'student',
        box_tolerance: float = 0.0,
        negative_weight: float = 1.0,
        test_cfg: dict | None = None,
        **kwargs: Any,
    ) -> None:
        test_cfg = ConfigDict({**TEST_CFG_DEFAULTS, **(test_cfg or {})})
        validate_test_cfg(test_cfg)
        with warnings.catch_warnings():
            # Advice on the head's own loss, which is unused, and on one channel, which breaks TTA.
            warnings.filterwarnings('ignore', 'For binary seg|``build_loss``|Default ``avg_non')
            super().__init__(backbone, decode_head, test_cfg=test_cfg, **kwargs)
        if self.out_channels == 1:
            raise UserError('decode_head.out_channels must be at least 2, got 1.')
        if self.with_auxiliary_head:
            raise UserError(f'auxiliary_head must be None, got {kwargs["auxiliary_head"]}.')
        if predict_with not in ('student', 'teacher'):
            raise UserError(f"predict_with must be 'student' or 'teacher', got {predict_with!r}.")
        if not 0 <= box_tolerance < 0.5:
            raise UserError(f'box_tolerance must be in [0, 0.5), got {box_tolerance}.')
        if not negative_weight >= 0:
            raise UserError(f'negative_weight must be at least 0, got {negative_weight}.')
        get_channels = cache(lambda: infer_out_channels(self.backbone))
        if neck is not None:
            in_channels = neck.get('in_channels') or get_channels()
            self.neck = MODELS.build(dict(neck, in_channels=in_channels))
        if presence_head is not None:
            sizes = dict(in_channels=get_channels(), num_classes=self.num_classes)
            self.presence_head = MODELS.build(presence_head | sizes)
        self.losses = nn.ModuleDict({k: MODELS.build(v) for k, v in (losses or {}).items() if v})
        self.student_view = BatchAugmentation(**student_view or {})
        self.teacher_view = BatchAugmentation(**teacher_view or {})
        self.predict_with, self.box_tolerance = predict_with, box_tolerance
        self.negative_weight = negative_weight
        self.set_teacher_active(True)
        self.to(memory_format=torch.channels_last)
        self.teacher = None
        if self.teacher_active or predict_with == 'teacher':
            self.teacher = copy.deepcopy(self.student).requires_grad_(False).eval()

    @property
    def has_confidence_head(self) -> bool:
        return isinstance(getattr(self, 'presence_head', None), ConfidenceHead)

    def override_test_cfg(self, settings: Mapping[str, Any]) -> None:
        """Change a trained model's `test_cfg`, refusing a setting that would have no effect."""
        if unknown := settings.keys() - TEST_CFG_DEFAULTS.keys():
            allowed = ', '.join(TEST_CFG_DEFAULTS)
            raise UserError(f'A test_cfg key must be one of {allowed}; got {min(unknown)}.')
        if settings.get('presence') and not hasattr(self, 'presence_head'):
            raise UserError(
                f'presence must be 0 with no presence head, got {settings["presence"]}.'
            )
        self.test_cfg.update(settings)
        validate_test_cfg(self.test_cfg)

    def set_teacher_active(self, active: bool) -> None:
        self.teacher_active = active and any(loss.needs_teacher for loss in self.losses.values())

    def loss(self, inputs: Tensor, data_samples: SampleList) -> dict[str, Tensor]:
        targets = LossTargets.from_data_samples(data_samples, inputs.device)
        is_present, is_absent = targets.get_known_classes(
            len(inputs), self.num_classes - 1, inputs.device
        )
        is_negative = is_absent.all(1)
        # Tags need the contrast with negative samples to localize anything.
        is_reweighted = is_negative & (targets.tags is None)
        if not isinstance(getattr(self, 'presence_head', None), PresenceHead):
            targets.sample_weights = torch.where(is_reweighted, self.negative_weight, 1.0)
            return self._compute_losses(inputs, targets)[0]
        losses, logits = self._compute_losses_excluding(inputs, data_samples, is_reweighted)
        losses['loss_presence'] = self.presence_head.loss(logits, is_present.any(1), is_negative)
        return losses

    def _compute_losses_excluding(
        self, inputs: Tensor, data_samples: SampleList, is_excluded: Tensor
    ) -> tuple[dict, Tensor]:
        """Compute the losses of the included samples, and all `(B,)` logits of a `PresenceHead`."""
        included = (~is_excluded).nonzero()[:, 0].tolist()
        indices = included or [0]  # DDP needs a gradient for every weight, even a zero one.
        targets = LossTargets.from_data_samples([data_samples[i] for i in indices], inputs.device)
        losses, student = self._compute_losses(inputs[indices], targets)
        logits = inputs.new_zeros(len(inputs), 1, 1, 1)
        assert student.presence is not None
        logits[indices] = student.presence
        if len(included) < len(inputs):
            # In eval mode, since SyncBatchNorm would wait for ranks with no excluded sample.
            self.backbone.eval()
            with torch.no_grad():
                levels = self.backbone(self._augment_batch(self.student_view, inputs[is_excluded]))
            self.backbone.train(self.training)
            logits[is_excluded] = self.presence_head(levels)
        scaled = {name: loss * len(included) / len(inputs) for name, loss in losses.items()}
        return scaled, logits.flatten()

    def _augment_batch(self, view: BatchAugmentation, inputs: Tensor) -> Tensor:
        preprocessor = self.data_preprocessor
        return view(inputs, getattr(preprocessor, 'mean', 0), getattr(preprocessor, 'std', 1))

    def _compute_losses(self, inputs: Tensor, targets: LossTargets) -> tuple[dict, NetworkOutputs]:
        teacher, size = None, tuple(inputs.shape[2:])
        has_weak_labels = targets.box_masks is not None or targets.incomplete is not None
        if self.teacher is not None and self.teacher_active and has_weak_labels:
            with torch.no_grad():
                images = self._augment_batch(self.teacher_view, inputs)
                teacher = self.forward_network(self.teacher, images, size)
        images = self._augment_batch(self.student_view, inputs)
        student = self.forward_network(self.student, images, size)
        if self.box_tolerance:
            foreground = (teacher or student).foreground
            targets = refine_noisy_boxes(targets, foreground, self.box_tolerance)
        losses = {f'loss_{k}': loss(student, teacher, targets) for k, loss in self.losses.items()}
        if self.has_confidence_head:
            losses['loss_confidence'] = self.presence_head.loss(student, targets)
        return losses, student

    def predict_maps(self, inputs: Tensor) -> dict[str, Tensor]:
        """Predict maps at the size of `inputs`.

        Returns:
            `logits`, `(B, 1 + K, H, W)`. With a presence head, also `raw_logits`, which are not
            thresholded. With a `ConfidenceHead`, also `confidence`, `(B, K, H, W)`.
        """
        cfg, network = self.test_cfg, self.predictor
        outputs = average_tta_outputs(partial(self.forward_network, network), inputs, cfg.scales)
        logits = outputs.full_logits / cfg.temperature
        if 'presence_head' not in network:
            return dict(logits=logits)
        head: Any = network['presence_head']
        confidence = head.compute_confidence(outputs, cfg.peak_weight)
        threshold = head.threshold if cfg.presence is None else cfg.presence
        maps = dict(logits=suppress_foreground(logits, confidence < threshold), raw_logits=logits)
        return maps | dict(confidence=confidence) if self.has_confidence_head else maps

    def encode_decode(self, inputs: Tensor, batch_img_metas: list[dict] | None = None) -> Tensor:
        return self.predict_maps(inputs)['logits']

    def inference(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        with autocast(inputs.device) if self.test_cfg.mixed_precision else nullcontext():
            # mmseg would warn that the originals differ in size, though all are resized alike.
            return super().inference(inputs, batch_img_metas[:1])

    def _forward(self, inputs: Tensor, data_samples: SampleList | None = None) -> Tensor:
        return self.forward_network(self.predictor, inputs, inputs.shape[2:]).logits
