"""Load local checkpoints without executing code stored in them.

torch 2.6+ rejects mmengine's checkpoints under `weights_only=True`, and mmengine executes the
config text in them. This loader allows the required types, and only config text made of literals.
"""

import ast
import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer, print_log
from mmengine.runner import CheckpointLoader
from safetensors import SafetensorError, safe_open

from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.model_file import METADATA_KEY, ModelSpec


def _get_statistics_method(owner: object, name: str) -> Any:
    """Replace `getattr`, through which `HistoryBuffer` pickles these four methods."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError(f'getattr({owner!r}, {name!r}) is not allowed')
    return getattr(HistoryBuffer, name)


_NUMPY_BUILDERS: list[Any] = [np.zeros(1).__reduce__()[0], np.float64().__reduce__()[0]]
_SAFE_GLOBALS: list[Any] = [
    HistoryBuffer,
    (_get_statistics_method, 'builtins.getattr'),
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in '?bBhiIlqfd'},
    *[
        (builder, f'{module}.multiarray.{builder.__name__}')
        for builder in _NUMPY_BUILDERS
        for module in ('numpy.core', 'numpy._core')
    ],
]
_READ_ERRORS = pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, IndexError
_ASSIGNMENT_NODES = ast.Module | ast.Assign | ast.Call | ast.keyword | ast.Name | ast.expr_context
_LITERAL_NODES = ast.Constant | ast.List | ast.Tuple | ast.Dict | ast.UnaryOp | ast.USub


def _is_literal_config(text: str) -> bool:
    """Return whether `text` only assigns literals and `dict(...)` calls, as mmengine dumps it."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return False
    names = [node for node in nodes if isinstance(node, ast.Name)]
    loads_only_dict = all(n.id == 'dict' or isinstance(n.ctx, ast.Store) for n in names)
    is_literal = all(isinstance(node, _ASSIGNMENT_NODES | _LITERAL_NODES) for node in nodes)
    # mmengine substitutes `{{ }}` before parsing, and executes the files named in `_base_`.
    has_base = any(name.id == '_base_' for name in names)
    return is_literal and loads_only_dict and not has_base and '{{' not in text


def parse_literal_config(text: str) -> dict:
    """Parse a dumped config without its `custom_imports`. Return `{}` if it contains code."""
    values: dict = {}
    if _is_literal_config(text):
        exec(text, {'__builtins__': {'dict': dict}}, values)
    return values


def _load_safetensors(path: Path) -> dict:
    """Read a model file as a checkpoint, or any other safetensors file as a state dict."""
    with safe_open(path, framework='pt') as file:
        metadata = file.metadata() or {}
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if METADATA_KEY not in metadata:
        return weights
    spec = ModelSpec.from_metadata(metadata, path)
    return dict(state_dict=weights, meta=dict(dataset_meta=spec.dataset_meta))


def load_local_checkpoint(filename: str, map_location: Any = 'cpu') -> dict:
    """Read a `.pth` or `.safetensors` checkpoint."""
    path = Path(filename).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f'{path}: no such checkpoint. Check the path.')
    try:
        if path.suffix == '.safetensors':
            return _load_safetensors(path)
        with torch.serialization.safe_globals(_SAFE_GLOBALS):
            checkpoint = torch.load(path, map_location=map_location, weights_only=True)
    except _READ_ERRORS as error:
        message = 'this checkpoint is damaged, or holds code. Use another, or model.safetensors.'
        raise FileError(path, message) from error
    runtime_info = checkpoint.get('message_hub', {}).get('runtime_info', {})
    for metadata in (checkpoint.get('meta', {}), runtime_info):
        metadata.pop('config', None)  # mmcv 1.x's key, which `Runner.resume` would execute.
        if isinstance(metadata.get('cfg'), str) and not _is_literal_config(metadata['cfg']):
            print_log(f'{path}: ignoring its cfg, which contains code.', 'current', logging.WARNING)
            del metadata['cfg']
    return checkpoint


def register_checkpoint_loader() -> None:
    """Replace mmengine's loader for local paths. The loaders for URLs are unchanged."""
    CheckpointLoader.register_scheme('', load_local_checkpoint, force=True)
