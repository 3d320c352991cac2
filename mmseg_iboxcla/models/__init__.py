"""The segmentor, its components and its losses."""

import mmseg_iboxcla.compat.mmcv_ops  # noqa: F401
from mmseg_iboxcla.models import losses
from mmseg_iboxcla.models.backbones import TimmBackbone
from mmseg_iboxcla.models.decode_heads import ConfidenceHead, IBoxCLAHead, PresenceHead
from mmseg_iboxcla.models.necks import LinearNeck, RFBNeck, TokenNeck
from mmseg_iboxcla.models.segmentors import WeakEncoderDecoder

__all__ = [
    'ConfidenceHead',
    'IBoxCLAHead',
    'LinearNeck',
    'PresenceHead',
    'RFBNeck',
    'TimmBackbone',
    'TokenNeck',
    'WeakEncoderDecoder',
    'losses',
]
