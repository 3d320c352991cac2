"""Merge `--cfg-options` into a config, and refuse the keys that nothing would read."""

import ast
import copy
import inspect
import textwrap
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry
from mmengine.runner import LogProcessor, Runner
from mmseg import registry
from torch.utils.data import DataLoader

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.models.utils.batch_augmentation import BatchAugmentation
from mmseg_iboxcla.models.utils.postprocessing import TEST_CFG_DEFAULTS

# The class whose arguments an untyped dict holds, by the dict's path. '' is the top level.
_CLASSES_BY_PATH: dict[str, type] = {
    '': Runner,
    '*_dataloader': DataLoader,
    'log_processor': LogProcessor,
    'model.*_view': BatchAugmentation,
}
# Keys that mmengine, mmseg or this package reads, though no constructor declares them.
_KEYS_BY_PATH = {
    '': (
        'activation_checkpointing compile custom_imports efficient_conv_bn_eval '
        'find_unused_parameters model_wrapper_cfg runner_type sync_bn test_pipeline tta_model '
        'tta_pipeline'
    ),
    '*_dataloader': 'num_batch_per_epoch',
    'auto_scale_lr': 'base_batch_size enable',
    'custom_imports': 'allow_failed_imports imports',
    'default_hooks': 'checkpoint logger param_scheduler runtime_info sampler_seed timer',
    'env_cfg': 'cudnn_benchmark dist_cfg mp_cfg resource_limit',
    'env_cfg.dist_cfg': 'backend group_name init_backend init_method port timeout',
    'env_cfg.mp_cfg': 'mp_start_method opencv_num_threads',
    'model.test_cfg': ' '.join([*TEST_CFG_DEFAULTS, 'crop_size', 'stride']),
    'randomness': 'deterministic diff_rank_seed seed',
    '*.clip_grad': 'clip_value error_if_nonfinite foreach max_norm norm_type type',
    '*.metainfo': 'classes has_background palette',
    '*.paramwise_cfg': (
        'bias_decay_mult bias_lr_mult bypass_duplicate custom_keys dcn_offset_lr_mult decay_rate '
        'decay_type dwconv_decay_mult flat_decay_mult layer_decay_rate norm_decay_mult num_layers'
    ),
    '*.custom_keys.*': 'decay_mult lr_mult',
}
# Keys that mmengine removes from a typed dict before it calls the constructor.
_BUILDER_KEYS_BY_PATH = {
    '*': '_scope_ type',
    '*_hooks.*': 'priority',
    '*norm_cfg': 'requires_grad',
    'optim_wrapper': 'constructor paramwise_cfg',
    'param_scheduler*': 'convert_to_iter_based',
}


def merge_overrides(cfg: Config, overrides: Mapping[str, Any]) -> None:
    """Merge dotted keys into `cfg`, and raise if any of them is mistyped or has no effect."""
    original = cfg.to_dict()
    for key, value in overrides.items():
        try:
            cfg.merge_from_dict({key: copy.deepcopy(value)})
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f'--cfg-options {key} does not fit the config: {error}') from error
    for key in overrides:
        _validate_key(key, original, cfg.to_dict())


def _validate_key(key: str, original: Any, merged: Any) -> None:
    """Check each part of `key` that the original config lacks against its parent's valid keys."""
    parts = key.split('.')
    for depth, name in enumerate(parts):
        if isinstance(merged, list | tuple):
            original = dict(enumerate(original or ())).get(int(name))
            merged = merged[int(name)]
            continue
        if name == '_delete_' or not isinstance(merged, dict) or name not in merged:
            return
        original = original if isinstance(original, dict) else {}
        path = '.'.join(parts[:depth])
        valid_keys, is_complete = _get_valid_keys(path, merged)
        if not path and name in original and name not in valid_keys:
            raise UserError(
                f'--cfg-options {key} has no effect: {name} is a variable of the config file, '
                'and its value is already substituted. Set the keys that use it.'
            )
        if path:
            valid_keys |= set(original)
        is_new_component = isinstance(merged[name], dict) and 'type' in merged[name]
        is_collection = 'type' not in merged and path.endswith(('losses', 'default_hooks'))
        if name not in valid_keys and not (is_collection and is_new_component):
            nearest = _find_nearest_key(name, valid_keys, is_complete or is_collection)
            if nearest is not None:
                nearest_key = '.'.join([*parts[:depth], nearest, *parts[depth + 1 :]])
                raise UserError(f'--cfg-options {key} is unknown. The nearest key is {nearest_key}')
        original, merged = original.get(name), merged[name]


def _find_nearest_key(name: str, valid_keys: set[str], is_complete: bool) -> str | None:
    """Find the intended key. If other keys may be valid too, accept only a near miss."""
    candidates = [key for key in valid_keys if is_complete or abs(len(key) - len(name)) <= 2]
    return next(iter(get_close_matches(name, candidates, 1, 0 if is_complete else 0.8)), None)


def _match_path[Value](table: Mapping[str, Value], path: str) -> list[Value]:
    return [value for pattern, value in table.items() if fnmatchcase(path, pattern)]


def _get_valid_keys(path: str, node: dict) -> tuple[set[str], bool]:
    """Return the known keys of the dict at `path`, and whether there are no others."""
    keys = set(' '.join(_match_path(_KEYS_BY_PATH, path)).split())
    classes = _match_path(_CLASSES_BY_PATH, path)
    if isinstance(node.get('type'), str) and not keys:
        keys = set(' '.join(_match_path(_BUILDER_KEYS_BY_PATH, path)).split())
        registries = (item for item in vars(registry).values() if isinstance(item, Registry))
        registered = next(filter(None, (item.get(node['type']) for item in registries)), None)
        if not isinstance(registered, type):
            return keys, False
        classes = [registered]
    if not classes:
        return keys, bool(keys)
    parameter_names, is_complete = _get_parameter_names(classes[0])
    return keys | parameter_names, is_complete


def _get_parameter_names(component: type) -> tuple[set[str], bool]:
    """Return the constructor's keywords, with its base classes', and whether it takes no others."""
    names: set[str] = set()
    for base in component.__mro__[:-1]:
        if (constructor := vars(base).get('__init__')) is None:
            continue
        spec = inspect.getfullargspec(inspect.unwrap(constructor))
        names.update(spec.args[1:], spec.kwonlyargs)
        if spec.varkw is None or not _forwards_keywords(constructor):
            return names, spec.varkw is None
    return names, False


def _forwards_keywords(constructor: Callable) -> bool:
    """Return whether `constructor` passes `**kwargs` to the constructor of a base class."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(constructor)))
    except (OSError, SyntaxError):
        return False
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(
        getattr(call.func, 'attr', None) == '__init__' and keyword.arg is None
        for call in calls
        for keyword in call.keywords
    )
