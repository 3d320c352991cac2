"""Register a stub for `mmcv._ext`, which `mmseg.models` imports and mmcv-lite lacks."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import NoReturn

_MODULE_NAME = 'mmcv._ext'


def _get_operator_stub(name: str) -> Callable[..., NoReturn]:
    if name.startswith('__'):
        raise AttributeError(name)

    def raise_missing_operator(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(
            f"This model needs mmcv's compiled operator `{name}`, which mmcv-lite lacks. "
            'Replace mmcv-lite with mmcv 2.1, or choose a model without that operator.'
        )

    return raise_missing_operator


if importlib.util.find_spec(_MODULE_NAME) is None:
    _stub = importlib.util.module_from_spec(ModuleSpec(_MODULE_NAME, loader=None))
    vars(_stub)['__getattr__'] = _get_operator_stub
    sys.modules[_MODULE_NAME] = _stub
