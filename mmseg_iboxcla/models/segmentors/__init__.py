"""Segmentors."""

from mmseg_iboxcla.models.segmentors.weak_encoder_decoder import WeakEncoderDecoder

__all__ = ['WeakEncoderDecoder']
