"""A model file as a PyTorch module."""

from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.errors import FileError, StrPath, UserError
from mmseg_iboxcla.fileio.model_file import read_model_file
from mmseg_iboxcla.models import WeakEncoderDecoder

# Keys through which a component could download or unpickle a file.
_FORBIDDEN_KEYS = {'init_cfg', 'pretrained', 'checkpoint_path', 'pretrained_cfg', '_scope_'}


class Network(nn.Module):
    """Map `(N, 3, H, W)` RGB values in [0, 255] to `Prediction`'s arrays of the same size.

    Args:
        path: A `.safetensors` model file.
        test_cfg: Overrides of the stored `test_cfg` of a `WeakEncoderDecoder`.
    """

    def __init__(self, path: StrPath, test_cfg: dict | None = None) -> None:
        super().__init__()
        self.spec, weights = read_model_file(path)
        try:
            with MODELS.switch_scope_and_registry('mmseg'):
                self.segmentor = MODELS.build(_validate_model_config(self.spec.model))
            self.segmentor.load_state_dict(weights)
        except (ValueError, TypeError, KeyError, RuntimeError, AssertionError) as error:
            raise FileError(path, f'the model cannot be rebuilt: {error}') from error
        if test_cfg and isinstance(self.segmentor, WeakEncoderDecoder):
            self.segmentor.override_test_cfg(test_cfg)
        self.mean = nn.Buffer(torch.tensor(self.spec.mean, dtype=torch.float32).view(3, 1, 1))
        self.std = nn.Buffer(torch.tensor(self.spec.std, dtype=torch.float32).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def require_encoder_decoder(self, feature: str) -> None:
        if not isinstance(self.segmentor, WeakEncoderDecoder):
            raise UserError(f'A max-margin model works on superpixels, and has no {feature}.')

    def normalize_images(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.spec.channel_order == 'bgr' else images
        return (images - self.mean) / self.std

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        inputs = self.normalize_images(images)
        if isinstance(self.segmentor, WeakEncoderDecoder):
            return self.segmentor.predict_maps(inputs)
        return dict(logits=self.segmentor.encode_decode(inputs))


def _validate_model_config(cfg: Any) -> Any:
    """Copy the config, raising if it names an unregistered type or loads other weights."""
    if isinstance(cfg, list):
        return [_validate_model_config(item) for item in cfg]
    if not isinstance(cfg, dict):
        return cfg
    if forbidden := _FORBIDDEN_KEYS & cfg.keys():
        raise ValueError(f'it sets {", ".join(forbidden)}, which a model file may not.')
    validated = {key: _validate_model_config(value) for key, value in cfg.items()}
    if 'type' in cfg:
        _require_registered(cfg['type'])
        if cfg['type'].endswith('TIMMBackbone'):  # It downloads weights by default.
            validated['pretrained'] = False
    return validated


def _require_registered(name: str) -> None:
    """Raise if `name` is unregistered: mmengine would import any dotted name and call it."""
    scope, _, key = name.rpartition('.')
    if scope == 'mmpretrain':
        from mmpretrain.models import backbones

        is_registered = key in backbones.__all__
    else:
        MODELS.import_from_location()
        registered = MODELS.module_dict | MODELS.root.module_dict
        is_registered = scope in ('', 'mmseg') and key in registered
    if not is_registered:
        cause = f'it names {name}, which is not a registered type.'
        raise ValueError(f'{cause} If that is your own class, import its module first.')
