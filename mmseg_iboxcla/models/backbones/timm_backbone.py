"""Any of timm's models as an mmseg backbone."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from timm.models._features import FeatureGetterNet
from torch import Tensor, nn

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models.utils.resize import resize


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Wrap a timm model. Unlike mmseg's `TIMMBackbone`, it downloads only in `init_weights`.

    Args:
        model_name: A timm model name, such as `pvt_v2_b2.in1k`.
        pretrained: True for timm's weights, the path of a local copy, or False for random weights.
        frozen: Name prefixes of the parameters that are not trained.
        final_norm: Whether to apply a transformer's last normalization layer to each level.
        **options: Arguments of `timm.create_model`, such as `out_indices` or `drop_path_rate`.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool | str = True,
        frozen: Sequence[str] = (),
        final_norm: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if ':' in model_name or not timm.is_model(model_name):
            raise UserError(f'model_name must be in timm.list_models(), got {model_name!r}.')
        self.model_name, self.pretrained, self.options = model_name, pretrained, options
        self.final_norm = final_norm
        self.net = self._create_model()
        for name, parameter in self.net.named_parameters():
            parameter.requires_grad = not name.removeprefix('model.').startswith(tuple(frozen))
        self._attentions = [m for m in self.net.modules() if getattr(m, 'fused_attn', False)]
        strides = set(self.net.feature_info.reduction())
        self._patch_size = strides.pop() if len(strides) == 1 else 1

    def _create_model(self, **load_options: Any) -> Any:
        options = self.options | load_options
        if not self.final_norm:
            return timm.create_model(self.model_name, features_only=True, **options)
        indices = options.pop('out_indices', 4)
        return FeatureGetterNet(timm.create_model(self.model_name, **options), indices, norm=True)

    def init_weights(self) -> None:
        if not self.pretrained:
            return
        overlay = dict(file=self.pretrained) if isinstance(self.pretrained, str) else None
        try:
            source = self._create_model(pretrained=True, pretrained_cfg_overlay=overlay)
        except Exception as error:  # The hub's client and timm have no common error class.
            raise UserError(
                f'The weights of timm/{self.model_name} could not be loaded ({error}). Download '
                f'model.safetensors from https://huggingface.co/timm/{self.model_name} and pass '
                '--cfg-options model.backbone.pretrained=FILE.'
            ) from error
        self.net.load_state_dict(source.state_dict())

    def forward(self, images: Tensor) -> list[Tensor]:
        # A plain ViT needs a multiple of its patch size. Padding would misalign the features.
        size = [round(side / self._patch_size) * self._patch_size for side in images.shape[2:]]
        for attention in self._attentions:
            # With a few hundred keys on a CPU, matrix products are faster than the fused kernel.
            attention.fused_attn = not images.is_cpu
        features = self.net(resize(images, size))
        if getattr(self.net, 'output_fmt', None) == 'NHWC':
            return [level.permute(0, 3, 1, 2) for level in features]
        return features


@torch.no_grad()
def infer_out_channels(backbone: nn.Module) -> list[int]:
    """Infer the channel count of each level by running an untrained backbone."""
    backbone.eval()
    levels = backbone(torch.zeros(1, 3, 224, 224))
    backbone.train()
    return [level.shape[1] for level in levels]
