"""Find a run's checkpoints, and check that a checkpoint belongs to the run that resumes it."""

import hashlib
import os
import re
import reprlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner
from mmseg.registry import DATASETS

from mmseg_iboxcla.compat.checkpoints import parse_literal_config
from mmseg_iboxcla.errors import UserError

# The settings that determine the trained weights, as patterns of dotted keys.
_COMPARED_KEYS = (
    'default_hooks.teacher.*',
    'model.*',
    'optim_wrapper.*',
    'param_scheduler.*',
    'randomness.seed',
    'train_cfg.*',
    'train_dataloader.batch_size',
    'train_dataloader.dataset.mask_share',
    'train_dataloader.dataset.pipeline.*',
    'train_dataloader.sampler.*',
)
# The exceptions: they depend on the machine, or apply only to initialization or evaluation.
_IGNORED_KEYS = (
    *('*.cache', '*.cache_dir', '*.checkpoint_path', '*.init_cfg.*', '*.pretrained', '*.with_cp'),
    *('*.fused', 'optim_wrapper.dtype', 'optim_wrapper.loss_scale', 'optim_wrapper.type'),
    *('model.test_cfg.*', 'train_cfg.val_begin', 'train_cfg.val_interval'),
)
_SOURCE_KEYS = ('data_root', 'negatives', 'unlabelled', 'images')
_SAMPLE_SIZE = 4096


def find_latest_checkpoint(cfg: Config) -> Path | None:
    """Search by file name: `last_checkpoint` is stale after a run is moved or killed."""
    work_dir = Path(os.path.abspath(cfg['work_dir']))
    directories, templates = [work_dir], ['epoch_{}.pth', 'iter_{}.pth']
    for hook in [*(cfg.get('default_hooks') or {}).values(), *(cfg.get('custom_hooks') or ())]:
        if hook and 'CheckpointHook' in str(hook.get('type')):
            if hook.get('out_dir'):
                directories.append(Path(hook['out_dir'], work_dir.name))  # As the hook does.
            templates += filter(None, [hook.get('filename_tmpl')])
    patterns = [r'(\d+)'.join(map(re.escape, re.split(r'{.*?}', name))) for name in templates]
    paths_by_step = {
        int(match[1]): path
        for directory in directories
        for path in directory.glob('*')
        for pattern in patterns
        if (match := re.fullmatch(pattern, path.name)) and match.groups()
    }
    return paths_by_step[max(paths_by_step)] if paths_by_step else None


def summarize_run(runner: Runner) -> dict[str, Any]:
    """Describe the data and the run's length, which the config alone does not determine."""
    summary = {'the number of iterations': runner.max_iters}
    summary |= _summarize_dataset(runner.train_dataloader.dataset, 'training')
    if runner.val_loop:
        summary |= _summarize_dataset(runner.val_dataloader.dataset, 'validation')
    return summary


def _summarize_dataset(dataset: Any, role: str) -> dict[str, Any]:
    """Digest the images and labels, independently of their paths and order."""
    images, labels = [], []
    for item in map(dataset.get_data_info, range(len(dataset))):
        image = _digest_file(item.get('img_path'), _SAMPLE_SIZE)
        annotations: list[Any] = [image, _digest_file(item.get('seg_map_path'))]
        if record := item.get('record'):
            boxes = [(*map(float, box[:4]), box.label) for box in record.boxes or ()]
            annotations += [boxes, [tuple(box.segmentation or ()) for box in record.boxes or ()]]
            annotations += [list(map(tuple, record.strokes or ())), sorted(record.tags or ())]
            annotations += [record.boxes is None, _digest_file(record.mask and record.mask.path)]
        images.append(image)
        labels.append(repr(annotations))
    return {
        f'the number of {role} images': len(images),
        f'the checksum of the {role} images': _digest_bytes(''.join(sorted(images)).encode()),
        f'the checksum of the {role} labels': _digest_bytes(ascii(sorted(labels)).encode()),
    }


def _digest_bytes(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _digest_file(path: str | None, sample_size: int | None = None) -> str:
    """Digest a local file: all of it, or for speed its size and `sample_size` central bytes."""
    if path is None or not os.path.isfile(path):
        return ''
    size = os.path.getsize(path)
    with open(path, 'rb') as file:
        file.seek(max(size - (sample_size or size), 0) // 2)
        return _digest_bytes(b'%d:%b' % (size, file.read(sample_size)))


def _flatten_config(value: Any, key: str = '') -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten_config(child, f'{key}.{name}' if key else str(name))
    else:
        yield key, value


def _select_settings(cfg: dict) -> dict[str, Any]:
    return {'train_dataloader.dataset.mask_share': 0} | {
        key: value
        for key, value in _flatten_config(cfg)
        if any(fnmatchcase(key, pattern) for pattern in _COMPARED_KEYS)
        and not any(fnmatchcase(key, pattern) for pattern in _IGNORED_KEYS)
    }


def _summarize_saved_sources(saved_cfg: dict, cfg: Config) -> dict[str, Any]:
    """Summarize the training data of a checkpoint that has no summary, if it is still there."""
    saved = saved_cfg.get('train_dataloader', {}).get('dataset', {})
    dataset_cfg = cfg.train_dataloader.dataset.to_dict()
    sources = {key: saved[key] for key in _SOURCE_KEYS if key in saved}
    if dataset_cfg | sources == dataset_cfg:
        return {}
    try:
        return _summarize_dataset(DATASETS.build(dataset_cfg | sources), 'training')
    except (UserError, OSError):
        return {}


def find_differences(runner: Runner, summary: dict[str, Any], meta: dict) -> list[str]:
    """List the classes, data and settings of `runner` that differ from a checkpoint's `meta`."""
    saved_cfg = parse_literal_config(meta.get('cfg', ''))
    saved = dict(meta.get('run_summary') or _summarize_saved_sources(saved_cfg, runner.cfg))
    current = {name: value for name, value in summary.items() if name in saved}
    saved = {name: saved[name] for name in current}
    if classes := meta.get('dataset_meta', {}).get('classes'):
        current_classes = runner.train_dataloader.dataset.metainfo['classes']
        saved = {'the list of classes': list(classes)} | saved
        current = {'the list of classes': list(current_classes)} | current
    if saved_cfg and (cfg := parse_literal_config(runner.cfg.pretty_text)):
        saved |= _select_settings(saved_cfg)
        current |= _select_settings(cfg)
    format_value = reprlib.Repr(maxlist=256, maxstring=80).repr
    return [
        f'{name} was {format_value(saved.get(name))}, and is now {format_value(current.get(name))}'
        for name in saved | current
        if saved.get(name) != current.get(name)
    ]
