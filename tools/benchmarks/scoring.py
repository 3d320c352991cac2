"""Implementations that score maps, or run the command line."""

import subprocess
import sys
from pathlib import Path

import cv2

from mmseg_iboxcla.evaluation.functional.overlap import (
    compute_histograms,
    compute_mean_dice_and_iou,
)
from mmseg_iboxcla.evaluation.ground_truth import GroundTruth
from mmseg_iboxcla.evaluation.predictions import PredictionDirectory


def _load_pairs(maps, data):
    predictions = PredictionDirectory(maps, GroundTruth(data))
    loaded = map(predictions.load_maps, predictions.paths)
    return [(item.probabilities[0], item.truth > 0) for item in loaded if item.truth.any()]


def prepare_threshold_loop(maps, data):
    from tests.reference import literal  # Imports torch, which inflates the peak memory.

    pairs = _load_pairs(maps, data)
    return lambda: [literal.compute_mean_dice_and_iou(*pair) for pair in pairs]


def prepare_threshold_sweep(maps, data):
    pairs = _load_pairs(maps, data)
    return lambda: [compute_mean_dice_and_iou(compute_histograms(*pair)) for pair in pairs]


def prepare_pysodmetrics(maps, data):
    """Prepare scoring from files, as `score` does, but without the detection metrics."""
    import py_sod_metrics as sod

    predictions = PredictionDirectory(maps, GroundTruth(data))

    def run_workload():
        curves = dict(dice=sod.DICEHandler(True, False), iou=sod.IOUHandler(True, False))
        measures = sod.FmeasureV2(curves), sod.Smeasure(), sod.WeightedFmeasure(), sod.Emeasure()
        for name, path in predictions.paths.items():
            pair = [
                cv2.imread(p, cv2.IMREAD_GRAYSCALE) for p in (path, predictions.truth.paths[name])
            ]
            for measure in (*measures, sod.MAE()):
                measure.step(*pair)

    return run_workload


def prepare_all_scores(maps, data):
    return lambda: PredictionDirectory(maps, GroundTruth(data)).compute_scores()


def prepare_command(*arguments, cwd=None):
    program = Path(sys.executable).with_name('iboxcla')
    return lambda: subprocess.run([program, *arguments], check=True, capture_output=True, cwd=cwd)
