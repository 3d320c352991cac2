"""The `demo` command: train on boxes of synthetic frames, and score against their masks."""

from itertools import count
from pathlib import Path

import numpy as np

from mmseg_iboxcla.apis.train import train_model
from mmseg_iboxcla.demo.frames import write_dataset
from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.evaluation.functional.scores import Row, score_image, summarize_scores
from mmseg_iboxcla.evaluation.ground_truth import GroundTruth
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.fileio.png import write_png
from mmseg_iboxcla.inference.predictor import Predictor
from mmseg_iboxcla.structures.geometry import extract_boxes, fill_boxes
from mmseg_iboxcla.visualization.drawing import draw_boxes, draw_overlay, make_grid, make_tile

_PREVIEW_COUNT = 6


def run_demo(
    output_directory: Path | None = None, frame_count: int = 800, epochs: int | None = None
) -> tuple[Path, dict[str, Row]]:
    """Generate data, train on its boxes, score the model and draw its predictions.

    Args:
        output_directory: An empty or new directory. Defaults to a new one in `work_dirs`.
        frame_count: The number of training frames. The test set has an eighth as many.
        epochs: The number of epochs. Defaults to that of the `demo` recipe.

    Returns:
        The path of `demo.png`, and the scores of the filled boxes and of the model.
    """
    candidates = (Path('work_dirs', f'demo_{n}' if n > 1 else 'demo') for n in count(1))
    root = output_directory or next(path for path in candidates if not path.exists())
    if root.exists() and any(root.iterdir()):
        raise FileError(root, 'this directory is not empty. Choose another --out.')
    train, test = root / 'data/train', root / 'data/test'
    write_dataset(train, frame_count, seed=0, masks=False)
    write_dataset(test, frame_count // 8, seed=1)
    train_model(train, root, 'demo', test=test, epochs=epochs)

    predictor, truth = Predictor(root / 'model.safetensors'), GroundTruth(test)
    palette = predictor.spec.palette
    rows: dict[str, list[Row]] = {'Filled boxes': [], 'Trained on boxes': []}
    columns = []
    for name in truth.paths:
        image, mask = read_image(test / 'images' / f'{name}.png'), truth.load_mask(name)
        boxes, prediction = extract_boxes(mask), predictor(image)
        maps = fill_boxes(*boxes, 1, mask.shape)[0], prediction.probabilities[1]
        for scores, probability in zip(rows.values(), maps, strict=True):
            levels = np.rint(255 * probability).astype(np.uint8)
            scores.append(score_image((levels >= 128).view(np.uint8), [levels], mask, ['overlap']))
        views = {
            'synthetic frame': image,
            'box': draw_boxes(image, *boxes, palette),
            'prediction': draw_overlay(image, prediction.mask, palette),
            'truth': draw_overlay(image, mask, palette),
        }
        columns.append([make_tile(view, caption, 160) for caption, view in views.items()])
    tiles = [tile for row in zip(*columns[:_PREVIEW_COUNT], strict=True) for tile in row]
    write_png(root / 'demo.png', make_grid(tiles, len(columns[:_PREVIEW_COUNT])))
    return root / 'demo.png', {name: summarize_scores(scores) for name, scores in rows.items()}
