"""Datasets, samplers and transforms that convert records to `SegDataSample`s."""

# ruff: noqa: F401
import mmseg_iboxcla.compat.mmcv_ops
from mmseg_iboxcla.datasets.samplers import SourceRatioSampler
from mmseg_iboxcla.datasets.transforms.augmentations import RandomFlipTurn, RandomZoom
from mmseg_iboxcla.datasets.transforms.loading import BoxToMask, LoadLabels, PackWeakInputs
from mmseg_iboxcla.datasets.transforms.object_patches import RandomObjectPatches
from mmseg_iboxcla.datasets.transforms.prior import BoxToPrior
from mmseg_iboxcla.datasets.transforms.scribbles import BoundScribbles
from mmseg_iboxcla.datasets.transforms.weak_labels import (
    LoosenBoxes,
    MaskToBox,
    MaskToMixedLabels,
    MaskToPoints,
    MaskToScribbles,
    MaskToTags,
)
from mmseg_iboxcla.datasets.weak_dataset import (
    MSRC21Dataset,
    PolypDataset,
    SIFTFlowDataset,
    WeakDataset,
)
