"""Fold BatchNorm layers and cast weights once, before inference."""

from itertools import pairwise

import torch
from mmcv.cnn import ConvModule
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

_MATRIX_LAYERS = nn.Conv2d | nn.ConvTranspose2d | nn.Linear
# The classes of these modules register each norm directly after the convolution that feeds it.
_SEQUENTIAL_MODULE_PATHS = ('timm.models.efficientnet', 'timm.models._efficientnet_blocks')


def prepare_for_inference(network: nn.Module, dtype: torch.dtype) -> None:
    """Fold BatchNorm into the convolution before it, and cast the weights that autocast would."""
    for module in list(network.modules()):
        for conv_name, norm_name in _find_conv_norm_pairs(module):
            conv, norm = getattr(module, conv_name), getattr(module, norm_name)
            is_transposed = isinstance(conv, nn.ConvTranspose2d)
            is_plain_conv = type(conv) in (nn.Conv2d, nn.ConvTranspose2d)
            if is_plain_conv and type(norm) in (nn.BatchNorm2d, nn.SyncBatchNorm, BatchNormAct2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm, is_transposed))
                setattr(module, norm_name, getattr(norm, 'act', nn.Identity()))
    for module in network.modules():
        if isinstance(module, _MATRIX_LAYERS):
            module.to(dtype).to(memory_format=torch.channels_last)


def _find_conv_norm_pairs(module: nn.Module) -> list[tuple[str, str]]:
    """List the pairs of child names that are known to run consecutively."""
    if isinstance(module, ConvModule) and module.with_norm and module.order[:2] == ('conv', 'norm'):
        return [('conv', module.norm_name)]
    names = [name for name, _ in module.named_children()]
    if type(module) is nn.Sequential or type(module).__module__ in _SEQUENTIAL_MODULE_PATHS:
        return list(pairwise(names))
    if type(module).__module__ == 'timm.models.resnet':
        return [(f'conv{i}', f'bn{i}') for i in (1, 2, 3) if f'bn{i}' in names]
    return []
