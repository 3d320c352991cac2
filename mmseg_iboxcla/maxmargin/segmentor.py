"""The learner as an mmseg segmentor."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, get_args

import numpy as np
import torch
from mmseg.models import BaseSegmentor
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor, nn

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.atomic_write import write_atomically
from mmseg_iboxcla.maxmargin.learner import LinearModel, TestMode
from mmseg_iboxcla.maxmargin.superpixels import Superpixels, compute_superpixels, pool_features
from mmseg_iboxcla.models.backbones.timm_backbone import infer_out_channels
from mmseg_iboxcla.models.utils.resize import resize
from mmseg_iboxcla.models.utils.weights import require_weights
from mmseg_iboxcla.utils.device import autocast

_LOGITS_PER_MARGIN = 4  # So that a superpixel on its margin gets a probability near 1.


@MODELS.register_module()
class MaxMarginSegmentor(BaseSegmentor):
    """Classify superpixels with linear SVMs on frozen features. `MaxMarginLoop` trains it.

    Args:
        backbone: The config of the frozen feature extractor.
        num_classes: The number of classes, including any background.
        superpixels: The approximate number of superpixels per image.
        dimensions: The number of principal components of the features.
        test_mode: 'one_against_all', or 'ilt' to constrain each image to its predicted tags.
        cache_dir: The directory that caches features by image and backbone. `None` disables it.
        mixed_precision: Whether the backbone runs in the device's fastest precision.
        data_preprocessor: The config of the input normalization.
        pretrained: Unused. mmseg's `init_model` sets it to `None`.
        train_cfg: Unused. mmseg's `init_model` sets it to `None`.
    """

    STORED_KEYS = ('backbone', 'num_classes', 'superpixels', 'dimensions', 'test_mode')
    align_corners = False

    def __init__(
        self,
        backbone: dict,
        num_classes: int,
        superpixels: int = 100,
        dimensions: int = 192,
        test_mode: TestMode = 'one_against_all',
        cache_dir: str | None = None,
        mixed_precision: bool = False,
        data_preprocessor: dict | None = None,
        pretrained: None = None,
        train_cfg: None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        if test_mode not in get_args(TestMode):
            raise UserError(f'test_mode must be one of {get_args(TestMode)}, got {test_mode!r}.')
        self.backbone = MODELS.build(backbone).requires_grad_(False)
        self.num_classes = self.out_channels = num_classes
        self.superpixels, self.test_mode = superpixels, test_mode
        self.cache_dir, self.mixed_precision = cache_dir, mixed_precision
        channel_count = sum(infer_out_channels(self.backbone))
        self.centre = nn.Buffer(torch.zeros(channel_count))
        self.axes = nn.Buffer(torch.zeros(channel_count, min(channel_count, dimensions)))
        self.weights = nn.Buffer(torch.zeros(self.axes.shape[1] + 1, num_classes))
        self.tag_weights = nn.Buffer(torch.zeros_like(self.weights))

    @property
    def predictor(self) -> nn.Module:
        return self

    @property
    def linear(self) -> LinearModel:
        buffers = self.named_buffers(recurse=False)
        return LinearModel(**{name: buffer.cpu().numpy() for name, buffer in buffers})

    def store_linear_model(self, model: LinearModel) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            buffer.copy_(torch.from_numpy(getattr(model, name)))

    def extract_feat(self, inputs: Tensor) -> list[Tensor]:
        self.backbone.eval()
        if not self.mixed_precision:
            return self.backbone(inputs)
        with autocast(inputs.device):
            return self.backbone(inputs)

    @cached_property
    def _fingerprint(self) -> str:
        """Hash of the weights and settings that determine the features, computed on first use."""
        state = self.backbone.state_dict()
        sums = [(name, float(tensor.double().sum())) for name, tensor in state.items()]
        settings = sums, getattr(self.backbone, 'options', None), self.superpixels
        return hashlib.blake2b(repr((settings, self.mixed_precision)).encode()).hexdigest()[:16]

    @torch.no_grad()
    def extract_superpixel_features(self, image: Tensor) -> Superpixels:
        """Compute the superpixels of one normalized `(3, H, W)` image, or load them from cache."""
        pixels, path = image.permute(1, 2, 0).contiguous().cpu().numpy(), None
        if self.cache_dir:
            name = hashlib.blake2b(pixels.data).hexdigest()[:32]
            path = Path(self.cache_dir, self._fingerprint, f'{name}.npz')
            if path.exists():
                with np.load(path) as stored:
                    return Superpixels(**stored)
        ids = compute_superpixels(pixels, self.superpixels)
        levels = self.extract_feat(image[None])
        with torch.autocast(image.device.type, enabled=False):
            superpixels = Superpixels(ids, pool_features([level[0] for level in levels], ids))
        if path:
            with write_atomically(path, shared=True) as temporary_path:
                np.savez(temporary_path, **superpixels._asdict())
        return superpixels

    def encode_decode(self, inputs: Tensor, batch_img_metas: Any = None) -> Tensor:
        """Compute logits at the size of `inputs`."""
        model = self.linear
        images = map(self.extract_superpixel_features, inputs)
        maps = [model.predict(features, self.test_mode)[ids] for ids, features in images]
        logits = torch.from_numpy(np.stack(maps)).permute(0, 3, 1, 2).to(inputs.device)
        return resize(_LOGITS_PER_MARGIN * logits.float(), inputs.shape[2:]).contiguous()

    _forward = encode_decode

    def predict(self, inputs: Tensor, data_samples: SampleList | None = None) -> SampleList:
        return self.postprocess_result(self.encode_decode(inputs), data_samples)

    def loss(self, inputs: Tensor, data_samples: SampleList) -> NoReturn:
        raise UserError("This model is trained by train_cfg=dict(type='MaxMarginLoop').")

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        require_weights(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)
