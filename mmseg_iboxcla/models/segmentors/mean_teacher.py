"""The student and teacher networks of a segmentor."""

import copy
from typing import Any, Self

import torch
from mmseg.models import EncoderDecoder
from torch import Tensor, nn

from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.weights import require_weights


class _FeatureLevels(list[Tensor]):
    """The neck's outputs, with a reference to its inputs for the presence head."""

    backbone_levels: list[Tensor]


class MeanTeacherEncoderDecoder(EncoderDecoder):
    """An `EncoderDecoder` with an optional frozen copy, `teacher`, for `EMATeacherHook`."""

    PARTS = ('backbone', 'neck', 'decode_head', 'presence_head')

    teacher: nn.ModuleDict | None
    predict_with: str

    @property
    def student(self) -> nn.ModuleDict:
        """The trained parts, under the names that they have in `teacher`."""
        names = [name for name in self.PARTS if hasattr(self, name)]
        return nn.ModuleDict({name: getattr(self, name) for name in names})

    @property
    def predictor(self) -> nn.ModuleDict:
        """The network that `predict_with` names."""
        return self.teacher if self.teacher and self.predict_with == 'teacher' else self.student

    def init_weights(self) -> None:
        super().init_weights()
        if self.teacher is not None:
            self.teacher.load_state_dict(self.student.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        return self

    def extract_feat(self, inputs: Tensor) -> list[Tensor]:
        backbone_levels = self.backbone(inputs.contiguous(memory_format=torch.channels_last))
        levels = _FeatureLevels(self.neck(backbone_levels) if self.with_neck else backbone_levels)
        levels.backbone_levels = backbone_levels
        return levels

    def forward_network(
        self, network: nn.ModuleDict, images: Tensor, size: tuple[int, ...]
    ) -> NetworkOutputs:
        """Run the student or the teacher on `images`, for labels of `size`."""
        # A shallow copy that holds the network's parts, so that `extract_feat` serves both.
        segmentor = copy.copy(self)
        segmentor._modules = self._modules | network._modules
        levels = segmentor.extract_feat(images)
        presence = None
        if 'presence_head' in network:
            presence = network['presence_head'](getattr(levels, 'backbone_levels', levels))
        return NetworkOutputs(network['decode_head'](levels), levels, size, presence)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        """Initialize the teacher from the student where the stored weights have no teacher."""
        require_weights(self.student, state_dict, prefix)
        for name in self.teacher.state_dict() if self.teacher else ():
            if prefix + name in state_dict:
                state_dict.setdefault(f'{prefix}teacher.{name}', state_dict[prefix + name])
        super()._load_from_state_dict(state_dict, prefix, *args)
