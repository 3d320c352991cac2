"""Draw on 8-bit RGB images. Each function returns a new image."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmseg_iboxcla.structures.geometry import get_class_indices, round_boxes
from mmseg_iboxcla.structures.records import Palette

# True negative, true positive, false negative and false positive.
_ERROR_PALETTE = [(0, 0, 0), (0, 220, 0), (255, 230, 0), (255, 0, 0)]
_CAPTION_HEIGHT = 20


def _get_line_thickness(image: np.ndarray) -> int:
    return max(1, round(max(image.shape[:2]) / 250))


def draw_overlay(
    image: np.ndarray, mask: np.ndarray, palette: Palette, alpha: float = 0.3
) -> np.ndarray:
    """Tint and outline each class of an index map."""
    canvas = image.copy()
    for index in get_class_indices(mask):
        binary = (mask == index).view(np.uint8)
        x, y, width, height = cv2.boundingRect(binary)
        window, color = np.s_[y : y + height, x : x + width], tuple(palette[index])
        blend = np.column_stack([np.eye(3) * (1 - alpha), np.multiply(color, alpha)])
        cv2.copyTo(cv2.transform(canvas[window], blend), binary[window], canvas[window])
        contours, _ = cv2.findContours(binary[window], cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(canvas[window], contours, -1, color, _get_line_thickness(image))
    return canvas


def draw_errors(image: np.ndarray, predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Use the paper's colors: green for TP, yellow for FN and red for FP pixels."""
    outcome = np.select([predicted == target, predicted == 0], [(target > 0) * 1, 2], 3)
    return draw_overlay(image, outcome.astype(np.uint8), _ERROR_PALETTE, alpha=0.5)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, palette: Palette
) -> np.ndarray:
    canvas, thickness = image.copy(), _get_line_thickness(image)
    corners = round_boxes(boxes, image.shape).tolist()
    for (x1, y1, x2, y2), label in zip(corners, labels, strict=True):
        cv2.rectangle(canvas, (x1, y1), (x2 - 1, y2 - 1), tuple(palette[label]), thickness)
    return canvas


def make_tile(image: np.ndarray, caption: str = '', side: int = 240) -> np.ndarray:
    """Letterbox the image into a square of `side` pixels, above a caption."""
    height, width = (max(1, round(s * side / max(image.shape[:2]))) for s in image.shape[:2])
    canvas = np.full((side + _CAPTION_HEIGHT * bool(caption), side, 3), 255, np.uint8)
    top, left = (side - height) // 2, (side - width) // 2
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    resized = cv2.resize(image, (width, height), interpolation=interpolation)
    canvas[top : top + height, left : left + width] = resized
    text = caption[-side // 8 :].encode('ascii', 'replace').decode()
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(canvas, text, (2, side + 14), font, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas


def make_grid(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Arrange equally sized tiles in rows, with white padding."""
    padded = [np.pad(t, ((2, 2), (2, 2), (0, 0)), constant_values=255) for t in tiles]
    columns = min(columns, len(padded))
    padded += [np.full_like(padded[0], 255)] * (-len(padded) % columns)
    return np.vstack([np.hstack(padded[i : i + columns]) for i in range(0, len(padded), columns)])
