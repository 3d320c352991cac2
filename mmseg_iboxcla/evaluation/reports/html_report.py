"""Render the scores of a prediction directory as one self-contained HTML page."""

import base64
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from itertools import pairwise
from statistics import fmean

import cv2
import numpy as np
from jinja2 import Template

from mmseg_iboxcla.evaluation.functional.scores import Row, summarize_by_dataset
from mmseg_iboxcla.evaluation.predictions import PredictionDirectory
from mmseg_iboxcla.evaluation.reports.tables import format_cells
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.structures.records import IGNORE_INDEX
from mmseg_iboxcla.visualization.drawing import draw_errors, make_tile

_AREA_BIN_EDGES = (0, 0.01, 0.02, 0.05, 0.15, 0.3, 1)
_MAX_WORST_CASES, _MAX_FALSE_ALARMS = 12, 6


def compute_dice_by_area(rows: Sequence[Row]) -> list[dict]:
    """Compute the mean Dice at 0.5, binned by the foreground fraction of the image."""
    bins = []
    for low, high in pairwise(_AREA_BIN_EDGES):
        if scores := [row['Dice'] for row in rows if low < row.get('area', 0) <= high]:
            label = f'{low:.0%} to {high:.0%}'
            bins.append(dict(label=label, images=len(scores), dice=fmean(scores)))
    return bins


def _encode_case_images(predictions: PredictionDirectory, name: str) -> list[str]:
    """Return data URLs of the image, if available, and of its error overlay."""
    predicted, _, target = predictions.load_maps(name)
    path = predictions.truth.records[name].image
    image: np.ndarray = np.full((*target.shape, 3), 40, np.uint8)
    if path:
        image = cv2.resize(read_image(path), target.shape[::-1])
    is_valid = target != IGNORE_INDEX
    errors = draw_errors(image, predicted * is_valid, target * is_valid)
    return [_encode_data_url(view) for view in ([image, errors] if path else [errors])]


def _encode_data_url(image: np.ndarray) -> str:
    _, jpeg = cv2.imencode('.jpg', cv2.cvtColor(make_tile(image, side=320), cv2.COLOR_RGB2BGR))
    return f'data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}'


def render_report(predictions: PredictionDirectory, rows: Sequence[Row], title: str) -> str:
    key = 'Dice' if predictions.truth.label_type == 'masks' else 'boxDice'
    worst = sorted((row for row in rows if key in row), key=lambda row: row[key])
    false_alarms = [row for row in rows if row.get('falseAlarms')]
    sections = {
        'Worst cases': worst[:_MAX_WORST_CASES],
        'False alarms': false_alarms[:_MAX_FALSE_ALARMS],
    }
    source = (files(__package__) / 'report.html').read_text(encoding='utf-8')
    return Template(source, autoescape=True).render(
        title=title,
        table=format_cells(summarize_by_dataset(rows)),
        sizes=compute_dice_by_area(rows),
        sections={heading: cases for heading, cases in sections.items() if cases},
        encode_images=partial(_encode_case_images, predictions),
    )
