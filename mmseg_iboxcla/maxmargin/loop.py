"""The alternation as an mmengine training loop."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.runner import EpochBasedTrainLoop
from mmseg.registry import LOOPS
from mmseg.structures import SegDataSample
from torch.utils.data import DataLoader

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.maxmargin.assignment import Constraints
from mmseg_iboxcla.maxmargin.learner import run_alternation_round
from mmseg_iboxcla.maxmargin.superpixels import Superpixels, build_constraints


@LOOPS.register_module()
class MaxMarginLoop(EpochBasedTrainLoop):
    """Run one alternation round per epoch. The objective is not monotonic, so all epochs run.

    Args:
        cost: The poster's lambda, the weight of the hinge losses.
        transductive: Whether to include the unlabelled test images from the second round on.
    """

    def __init__(self, cost: float = 0.05, transductive: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.runner.distributed:
            raise UserError('The max-margin learner trains in one process. Use tools/train.py.')
        self.cost, self.transductive = cost, transductive
        self._max_iters = self._max_epochs

    def _iter_superpixels(self, loader: DataLoader) -> Iterator[tuple[SegDataSample, Superpixels]]:
        model = self.runner.model
        for batch in loader:
            images, samples = model.data_preprocessor(batch, False).values()
            yield from zip(samples, map(model.extract_superpixel_features, images), strict=True)

    @cached_property
    def _training_data(self) -> tuple[list[np.ndarray], list[Constraints]]:
        num_classes = self.runner.model.num_classes
        has_background = self.dataloader.dataset.metainfo.get('has_background', True)
        features, constraints = [], []
        for sample, (ids, image_features) in self._iter_superpixels(self.dataloader):
            features.append(image_features)
            constraints.append(build_constraints(sample, ids, num_classes, has_background))
        return features, constraints

    @cached_property
    def _test_features(self) -> list[np.ndarray]:
        loader = self.runner.build_dataloader(self.runner.cfg.test_dataloader)
        return [superpixels.features for _, superpixels in self._iter_superpixels(loader)]

    def run_epoch(self) -> None:
        self.runner.call_hook('before_train_epoch')
        self.runner.call_hook('before_train_iter', batch_idx=0, data_batch=None)
        outputs = dict(loss=torch.tensor(self._run_round(is_first=self._epoch == 0)))
        self.runner.call_hook('after_train_iter', batch_idx=0, data_batch=None, outputs=outputs)
        self._iter += 1
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def _run_round(self, is_first: bool) -> float:
        segmentor, (features, constraints) = self.runner.model, self._training_data
        model = segmentor.linear
        if is_first:
            model.fit_projection(features)
        points = [model.embed_features(image) for image in features]
        if self.transductive and not is_first:
            test_points = [model.embed_features(image) for image in self._test_features]
            predicted = [model.predict_constraints(x, segmentor.test_mode) for x in test_points]
            constraints = constraints + predicted
            points += test_points
        objective = run_alternation_round(model, points, constraints, self.cost, is_first)
        segmentor.store_linear_model(model)
        return objective
