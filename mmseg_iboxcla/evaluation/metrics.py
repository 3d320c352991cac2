"""Register the metrics with mmseg, and an evaluator that supports `tools/test.py --out`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.logging import print_log
from mmseg.evaluation import IoUMetric
from mmseg.registry import EVALUATOR, METRICS
from mmseg.structures import SegDataSample

from mmseg_iboxcla.evaluation.functional import scores
from mmseg_iboxcla.evaluation.reports.tables import format_markdown_table
from mmseg_iboxcla.fileio.png import write_mask


def _convert_to_index_map(tensor: torch.Tensor) -> np.ndarray:
    return tensor.reshape(tensor.shape[-2:]).to('cpu', torch.uint8).numpy()


def _score_against_weak_labels(
    predicted: np.ndarray, sample: dict, measures: Sequence[str]
) -> scores.Row:
    if 'gt_tags' in sample:
        tags = sample['gt_tags'].cpu().numpy()
        return scores.score_against_tags(predicted, tags) if 'overlap' in measures else {}
    boxes, labels = (sample['gt_instances'][key].cpu().numpy() for key in ('bboxes', 'labels'))
    return scores.score_against_boxes(predicted, boxes, labels, measures)


@METRICS.register_module()
class PolypMetric(BaseMetric):
    """Compute `mDice`, `mIoU`, `Dice` at a threshold of 0.5, and `falseAlarms`, all in [0, 1].

    Images with only boxes yield `boxDice`, and images with only tags `tagAccuracy`. Per-dataset
    values have the key `<dataset>/<metric>`. The arguments are those of mmengine's `BaseMetric`.
    """

    MEASURES: ClassVar[tuple[str, ...]] = ('overlap',)
    default_prefix = ''

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            name = sample.get('name') or Path(sample.get('img_path', '')).stem
            self.results.append(dict(name=name, **self._score_sample(sample)))

    def _score_sample(self, sample: dict) -> scores.Row:
        predicted = _convert_to_index_map(sample['pred_sem_seg']['data'])
        if 'gt_sem_seg' not in sample:
            return _score_against_weak_labels(predicted, sample, self.MEASURES)
        foreground = sample['seg_logits']['data'].float().softmax(0)[1:]
        probabilities = list((foreground * 255).round().to('cpu', torch.uint8).numpy())
        target = _convert_to_index_map(sample['gt_sem_seg']['data'])
        return scores.score_image(predicted, probabilities, target, self.MEASURES)

    def compute_metrics(self, results: list[scores.Row]) -> dict[str, float]:
        summaries = scores.summarize_by_dataset(results)
        print_log(f'{type(self).__name__}:\n{format_markdown_table(summaries)}', 'current')
        return {
            key if name == scores.OVERALL else f'{name}/{key}': value
            for name, summary in summaries.items()
            for key, value in summary.items()
            if key != 'images'
        }


@METRICS.register_module()
class DetectionMetric(PolypMetric):
    """Compute `precision`, `recall` and `F1` at box IoU 0.5, and the matches' `HD` in pixels."""

    MEASURES = ('detection',)


@METRICS.register_module()
class StructureMetric(PolypMetric):
    """Compute the S-measure `Sm`, weighted F-measure `wFm`, mean E-measure `Em`, and `MAE`."""

    MEASURES = ('structure',)


@EVALUATOR.register_module()
class WeakEvaluator(Evaluator):
    """Run the metrics that apply to the dataset's labels, and optionally save predicted masks.

    `IoUMetric` is skipped if the dataset has no masks, and this package's metrics if it has masks
    but no background class.

    Args:
        metrics: The metric configs.
        output_dir: The directory for predicted masks, saved under their sample ids so that
            datasets cannot overwrite each other's. Set by `tools/test.py --out`.
        keep_results: Unused. Accepted because `tools/test.py --out` sets it.
    """

    def __init__(
        self, metrics: Sequence[dict], output_dir: str | None = None, keep_results: bool = True
    ) -> None:
        super().__init__(metrics)
        self.output_dir = output_dir

    def process(self, data_samples: Sequence[SegDataSample], data_batch: Any = None) -> None:
        has_masks = self.dataset_meta.get('has_masks', True)
        if not (has_masks and self.dataset_meta.get('has_background', True)):
            excluded_type = PolypMetric if has_masks else IoUMetric
            self.metrics: list = [m for m in self.metrics if not isinstance(m, excluded_type)]
        super().process(data_samples, data_batch)
        if self.output_dir is not None:
            for sample in data_samples:
                path = Path(self.output_dir, f'{sample.name}.png')
                mask = _convert_to_index_map(sample.pred_sem_seg.data)
                write_mask(path, mask, self.dataset_meta['palette'])
