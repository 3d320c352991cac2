"""Write masks in the encodings that annotation tools and models use."""

import numpy as np
from PIL import Image

# PASCAL VOC's color map spreads the bits of an index over the channels. Index 7 is gray.
VOC_PALETTE = [
    tuple(
        sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)
    )
    for index in range(256)
]


def make_stripes(values):
    """Return a 64x48 mask with a stripe of 8x32 pixels for each value or color, from the left."""
    values = list(values)
    mask = np.zeros((48, 64, *np.shape(values)[1:]), np.uint8)
    for position, value in enumerate(values):
        mask[8:40, 8 * position : 8 * position + 8] = value
    return mask


def write_palette_mask(path, indices, palette):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(indices)
    image.putpalette([channel for color in palette for channel in color])
    image.save(path)
