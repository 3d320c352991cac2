"""The `similarity` command: cosine similarity maps of the fused features (Figure 8)."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.fileio.atomic_write import write_new_file
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.fileio.png import encode_png
from mmseg_iboxcla.inference.network import Network
from mmseg_iboxcla.models.losses.cla import fuse_features
from mmseg_iboxcla.models.utils.resize import resize
from mmseg_iboxcla.structures.geometry import extract_boxes, fill_boxes
from mmseg_iboxcla.visualization.drawing import make_grid, make_tile

Point = tuple[int, int]
_TILE_SIZE = 320


def select_query_points(mask: np.ndarray) -> dict[str, Point]:
    """Select the innermost point of each of the figure's three regions that is not empty."""
    boxes, labels = extract_boxes(mask)
    is_in_box = fill_boxes(boxes, np.ones_like(labels), 1, mask.shape)[0]
    regions = {
        'outside the box': ~is_in_box,
        'background in the box': is_in_box & (mask == 0),
        'object': mask > 0,
    }
    queries = {}
    for name, region in regions.items():
        if region.any():
            distances = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)
            x, y = cv2.minMaxLoc(distances)[3]
            queries[name] = x - 1, y - 1
    return queries


def write_similarity_maps(
    model: StrPath,
    image: StrPath,
    out: StrPath,
    points: Sequence[Point] = (),
    overwrite: bool = False,
) -> None:
    """Write the image beside a heatmap per query point: red is a cosine of 1, blue the minimum.

    Args:
        model: A `.safetensors` model.
        image: An image file.
        out: The PNG file to write.
        points: Queries as `(x, y)` pixels. By default they are selected from the predicted mask.
        overwrite: Whether to replace an existing `out` that has other content.
    """
    if Path(out).resolve() in (Path(image).resolve(), Path(model).resolve()):
        raise FileError(out, 'this is one of the inputs. Choose another --out.')
    network = Network(model)
    pixels = read_image(image, network.spec.bit_depth)
    network.require_encoder_decoder('fused features')
    height, width = shape = pixels.shape[:2]
    if outside := [(x, y) for x, y in points if not (0 <= x < width and 0 <= y < height)]:
        raise FileError(image, f'point must be in [0, {width}) x [0, {height}), got {outside[0]}.')
    resized = cv2.resize(pixels, network.spec.size, interpolation=cv2.INTER_AREA)
    batch = network.normalize_images(torch.from_numpy(resized).permute(2, 0, 1)[None])
    outputs = network.segmentor.forward_network(network.segmentor.predictor, batch, shape)
    rows, columns = size = outputs.levels[0].shape[2:]
    features = F.normalize(fuse_features(outputs.levels, size)[0], dim=1)

    mask = outputs.full_logits[0].argmax(0).byte().numpy()
    queries = {f'{x}, {y}': (x, y) for x, y in points} or select_query_points(mask)
    tiles = [make_tile(pixels, 'image', _TILE_SIZE)]
    for name, (x, y) in queries.items():
        cosines = features @ features[y * rows // height * columns + x * columns // width]
        cosines = resize(cosines.view(1, 1, rows, columns), shape)[0, 0]
        tiles.append(make_tile(_draw_heatmap(pixels, cosines.numpy(), (x, y)), name, _TILE_SIZE))
    with write_new_file(out, overwrite) as temporary_path:
        temporary_path.write_bytes(encode_png(make_grid(tiles, 4)))


def _draw_heatmap(image: np.ndarray, cosines: np.ndarray, query: Point) -> np.ndarray:
    levels = 255 * (cosines - cosines.min()) / max(1 - cosines.min(), 1e-6)
    heatmap = cv2.applyColorMap(levels.clip(0, 255).astype(np.uint8), cv2.COLORMAP_JET)
    overlay = cv2.addWeighted(cv2.cvtColor(heatmap, cv2.COLOR_BGR2RGB), 0.65, image, 0.35, 0)
    size, thickness = image.shape[1] // 16, 1 + image.shape[1] // 300
    return cv2.drawMarker(overlay, query, (255, 255, 255), cv2.MARKER_CROSS, size, thickness)
