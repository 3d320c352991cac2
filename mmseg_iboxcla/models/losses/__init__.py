"""The losses. Each module also has its equations as plain tensor functions."""

from mmseg_iboxcla.models.losses.background import AbsenceLoss
from mmseg_iboxcla.models.losses.base import WeakLoss
from mmseg_iboxcla.models.losses.cla import CLALoss
from mmseg_iboxcla.models.losses.ibox import IBoxLoss
from mmseg_iboxcla.models.losses.incomplete import SelfTrainingLoss, TagLoss
from mmseg_iboxcla.models.losses.masks import MaskLoss, PriorLoss, TeacherMaskLoss
from mmseg_iboxcla.models.losses.projection import BoxProjectionLoss

__all__ = [
    'AbsenceLoss',
    'BoxProjectionLoss',
    'CLALoss',
    'IBoxLoss',
    'MaskLoss',
    'PriorLoss',
    'SelfTrainingLoss',
    'TagLoss',
    'TeacherMaskLoss',
    'WeakLoss',
]
