"""Necks, which map a backbone's feature maps to one channel count."""

from mmseg_iboxcla.models.necks.linear_neck import LinearNeck
from mmseg_iboxcla.models.necks.rfb_neck import ReceptiveFieldBlock, RFBNeck
from mmseg_iboxcla.models.necks.token_neck import TokenNeck

__all__ = ['LinearNeck', 'RFBNeck', 'ReceptiveFieldBlock', 'TokenNeck']
