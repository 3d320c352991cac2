"""The detection metrics of Section 4.1: connected components, matched by box IoU."""

import cv2
import numpy as np

from mmseg_iboxcla.structures.geometry import MIN_AREA, find_connected_components


def compute_box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the `(N, M)` pairwise IoU of `(N, 4)` and `(M, 4)` boxes."""
    start = np.maximum(first[:, None, :2], second[:, :2])
    stop = np.minimum(first[:, None, 2:], second[:, 2:])
    intersection = (stop - start).clip(0).prod(2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second)]
    return intersection / np.maximum(areas[0][:, None] + areas[1] - intersection, 1e-9)


def match_boxes(boxes: np.ndarray, gt_boxes: np.ndarray) -> list[tuple[int, int]]:
    """Match boxes one to one, greedily by descending IoU, at an IoU above 0.5."""
    iou = compute_box_iou(boxes, gt_boxes)
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(iou > 0.5).tolist(), key=lambda p: -iou[p[0], p[1]]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return list(pairs.items())


def compute_hausdorff_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the Hausdorff distance between two boolean masks, in pixels."""

    def compute_directed_distance(source: np.ndarray, target: np.ndarray) -> float:
        outside = (~target).view(np.uint8)
        distances = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return float(distances[source].max())

    return max(compute_directed_distance(first, second), compute_directed_distance(second, first))


def count_box_detections(predicted: np.ndarray, gt_boxes: np.ndarray) -> dict[str, float]:
    """Count the detections in one class's boolean mask, against its `(N, 4)` true boxes."""
    boxes = find_connected_components(predicted, MIN_AREA)[2]
    return dict(hits=len(match_boxes(boxes, gt_boxes)), found=len(boxes), objects=len(gt_boxes))


def count_detections(predicted: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """Count the detections in one class's boolean masks, and sum the matches' distances."""
    id_map, ids, boxes = find_connected_components(predicted, MIN_AREA)
    gt_map, gt_ids, gt_boxes = find_connected_components(target, MIN_AREA)
    pairs = match_boxes(boxes, gt_boxes)
    distance = 0.0
    for row, column in pairs:
        x1, y1 = np.minimum(boxes[row, :2], gt_boxes[column, :2])
        x2, y2 = np.maximum(boxes[row, 2:], gt_boxes[column, 2:])
        window = np.s_[y1:y2, x1:x2]
        component = id_map[window] == ids[row]
        distance += compute_hausdorff_distance(component, gt_map[window] == gt_ids[column])
    return dict(hits=len(pairs), found=len(boxes), objects=len(gt_boxes), distance=distance)
