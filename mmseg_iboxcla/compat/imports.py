"""Patches for OpenMMLab code that fails with current Python and library releases."""

import pkgutil
from importlib.util import find_spec


def restore_find_loader() -> None:
    """Add `pkgutil.find_loader`, which mmengine and mmcv call and Python 3.14 removed."""
    vars(pkgutil).setdefault('find_loader', lambda name: getattr(find_spec(name), 'loader', None))


def disable_mmpretrain_multimodal() -> None:
    """Skip mmpretrain's multimodal models, which fail to import with `transformers` 5."""
    if find_spec('mmpretrain'):
        from mmpretrain.utils import dependency

        dependency.WITH_MULTIMODAL = False
