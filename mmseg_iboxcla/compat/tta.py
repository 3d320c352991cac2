"""mmseg's `SegTTAModel` merges the masks but leaves the last view's logits, which metrics read."""

import torch
from mmengine.structures import PixelData
from mmseg.models import SegTTAModel
from mmseg.registry import MODELS
from mmseg.utils import SampleList


@MODELS.register_module()
class WeakTTAModel(SegTTAModel):
    """Average the probabilities of the augmented views into `pred_sem_seg` and `seg_logits`."""

    def merge_preds(self, data_samples_list: list[SampleList]) -> SampleList:
        for views in data_samples_list:
            mean = torch.stack([view.seg_logits.data.softmax(0) for view in views]).mean(0)
            views[0].seg_logits = PixelData(data=mean.clamp_min(1e-12).log())
            views[0].pred_sem_seg = PixelData(data=mean.argmax(0, keepdim=True))
        return [views[0] for views in data_samples_list]
