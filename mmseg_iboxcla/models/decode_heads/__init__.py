"""Decode heads."""

from mmseg_iboxcla.models.decode_heads.confidence_head import ConfidenceHead
from mmseg_iboxcla.models.decode_heads.iboxcla_head import IBoxCLAHead
from mmseg_iboxcla.models.decode_heads.presence_head import PresenceHead

__all__ = ['ConfidenceHead', 'IBoxCLAHead', 'PresenceHead']
