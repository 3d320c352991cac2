"""mmcv loads 12-bit images nearly black, and fails on a damaged one without naming it.

`MMSegInferencer` requires the type name `LoadImageFromFile`, so `read_image` is available under
that name as `imdecode_backend='iboxcla'`. Every other backend is unchanged.
"""

from typing import Any

import cv2
from mmcv import transforms
from mmseg.registry import TRANSFORMS

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.images import read_image


@TRANSFORMS.register_module()
class LoadImageFromFile(transforms.LoadImageFromFile):
    """Load an image as mmcv does, or with `read_image` if `imdecode_backend='iboxcla'`.

    Args:
        bit_depth: For that backend, the bits in use in 16-bit images. Training sets it from the
            data. With `None`, each image is scaled by its own maximum.
        *args: The positional arguments of mmcv's `LoadImageFromFile`.
    """

    def __init__(self, *args: Any, bit_depth: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if bit_depth not in (None, *range(8, 17)):
            raise UserError(f'bit_depth must be None or an integer in [8, 16], got {bit_depth}.')
        self.bit_depth = bit_depth

    def transform(self, results: dict) -> dict | None:
        if self.imdecode_backend != 'iboxcla':
            return super().transform(results)
        image = cv2.cvtColor(read_image(results['img_path'], self.bit_depth), cv2.COLOR_RGB2BGR)
        return results | dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
