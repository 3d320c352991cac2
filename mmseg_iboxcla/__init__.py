"""Segmentation from weak labels. Import `mmseg_iboxcla.plugin` to register every component."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmseg_iboxcla.apis.train import train_model
    from mmseg_iboxcla.inference.predictor import Predictor

__all__ = ['Predictor', 'train_model']
_EXPORT_MODULES = dict(Predictor='inference.predictor', train_model='apis.train')


def __getattr__(name: str) -> Any:
    # Lazy imports, so that the command line starts without OpenCV.
    if name not in _EXPORT_MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return resolve_name(f'{__name__}.{_EXPORT_MODULES[name]}:{name}')
