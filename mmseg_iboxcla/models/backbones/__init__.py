"""Backbones."""

from mmseg_iboxcla.models.backbones.timm_backbone import TimmBackbone

__all__ = ['TimmBackbone']
