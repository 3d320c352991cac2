"""Choose one intensity scale for a run's 16-bit images, and store it in the config."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config
from mmengine.logging import MMLogger

from mmseg_iboxcla.fileio.images import find_bit_depth


def iter_image_loaders(cfg: Any) -> Iterator[dict]:
    """Yield the config of each transform that loads images with `read_image`."""
    if isinstance(cfg, dict) and cfg.get('imdecode_backend') == 'iboxcla':
        yield cfg
    elif isinstance(cfg, dict | Config | list | tuple):
        for child in cfg if isinstance(cfg, list | tuple) else cfg.values():
            yield from iter_image_loaders(child)


def get_bit_depth(cfg: Any) -> int | None:
    return next(filter(None, (loader.get('bit_depth') for loader in iter_image_loaders(cfg))), None)


def store_bit_depth(cfg: Any, dataset: Any) -> bool:
    """Set `bit_depth` in `cfg`'s loaders if `dataset` needs one, and return whether it does.

    A value that `cfg` already has is kept.
    """
    loaders, configured_depth = list(iter_image_loaders(cfg)), get_bit_depth(cfg)
    indices = range(len(dataset)) if loaders else ()
    data_depth = find_bit_depth(str(dataset.get_data_info(i).get('img_path')) for i in indices)
    if data_depth is None:
        return False
    if configured_depth and configured_depth != data_depth:
        MMLogger.get_current_instance().warning(
            f'bit_depth is {configured_depth} in the config, but the images use {data_depth} bits.'
        )
    for loader in loaders:
        loader['bit_depth'] = configured_depth or data_depth
    return True
