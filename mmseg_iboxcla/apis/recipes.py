"""Build an mmengine config from a recipe and the training options."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import chain
from pathlib import Path

from mmengine.config import Config, ConfigDict, DictAction

from mmseg_iboxcla.annotations.classes import build_metainfo
from mmseg_iboxcla.annotations.splits import DEFAULT_HOLDOUT, select_split
from mmseg_iboxcla.datasets.transforms.weak_labels import WEAK_LABEL_TRANSFORMS
from mmseg_iboxcla.engine.config_overrides import merge_overrides
from mmseg_iboxcla.errors import FileError, StrPath, UserError
from mmseg_iboxcla.structures.records import Annotations

RECIPES = {
    'fast': 'iboxcla/fast.py',
    'best': 'iboxcla/best.py',
    'realtime': 'iboxcla/realtime.py',
    'realtime_cnn': 'iboxcla/realtime_cnn.py',
    'paper': 'iboxcla/paper.py',
    'light': 'iboxcla/light.py',
    'maxmargin': 'maxmargin/msrc21_tags.py',
    'demo': 'iboxcla/demo.py',
}

_DEFAULT_RECIPE = 'fast'
_LABEL_STEP_PREFIXES = ('MaskTo', 'BoundScribbles')
_MIN_ITERATIONS = 500
_MAX_VALIDATIONS = 20


def _make_absolute(paths: StrPath | Sequence[StrPath] | None) -> list[str]:
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return [str(Path(path).absolute()) for path in paths]


@dataclass
class TrainOptions:
    """The options of `iboxcla train`. Paths are converted to absolute path strings.

    An option that is not passed leaves the recipe's setting unchanged.

    Args:
        data: One or more directories or annotation files. Each is one source.
        work_dir: The output directory. Defaults to `work_dirs/RECIPE`.
        recipe: A key of `RECIPES`, or the path of a config. Defaults to 'fast', or with `resume`
            to the run's `config.py`.
        labels: The only label type to train on. Defaults to the strongest that each image has.
        mask_share: The fraction of images that keep their masks.
        negatives: Directories of images that contain no object.
        unlabelled: Directories of images without labels.
        ratio: The relative weight of each source in a batch: data, negatives, unlabelled.
        val: The validation data. Defaults to a hold-out of `data`.
        test: The test data, for `tools/test.py`.
        format: The annotation format. Detected by default.
        images: The image directory, if the images are not beside their labels.
        epochs: The number of epochs. Defaults to the recipe's, increased for small datasets.
        seed: The random seed of the run. Defaults to the recipe's, or 0.
        resume: Whether to continue the run in `work_dir`.
        cfg_options: Config overrides, as `KEY=VALUE` strings.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.
    """

    data: Sequence[StrPath]
    work_dir: StrPath | None = None
    recipe: str | None = None
    labels: str | None = None
    mask_share: float | None = None
    negatives: Sequence[StrPath] = ()
    unlabelled: Sequence[StrPath] = ()
    ratio: Sequence[float] | None = None
    val: StrPath | None = None
    test: StrPath | None = None
    format: str | None = None
    images: StrPath | None = None
    epochs: int | None = None
    seed: int | None = None
    resume: bool = False
    cfg_options: Sequence[str] | None = None
    columns: str | None = None

    def __post_init__(self) -> None:
        label_types = ('masks', *WEAK_LABEL_TRANSFORMS)
        if self.labels not in (None, *label_types):
            raise UserError(f'labels must be one of {label_types}, got {self.labels!r}.')
        if self.mask_share is None and self.labels:
            self.mask_share = float(self.labels == 'masks')
        default_name = Path(self.recipe or _DEFAULT_RECIPE).stem
        self.work_dir = self.work_dir or Path('work_dirs', default_name)
        saved_path = Path(self.work_dir, 'config.py')
        if self.resume and saved_path.is_file() and _is_run_of_recipe(saved_path, self.recipe):
            self.recipe = str(saved_path)  # A later release may have changed the recipe.
        self.data = _make_absolute(self.data)
        if _is_saved_config(self.recipe_cfg):
            self._inherit_sources(self.recipe_cfg)
        for name in ('negatives', 'unlabelled'):
            setattr(self, name, _make_absolute(getattr(self, name)))
        for name in ('work_dir', 'val', 'test', 'images'):
            setattr(self, name, next(iter(_make_absolute(getattr(self, name))), None))

    def _inherit_sources(self, cfg: Config) -> None:
        """Default the options that name data to those of the run that saved `cfg`."""
        train, val, test = (cfg[f'{name}_dataloader'].dataset for name in ('train', 'val', 'test'))
        saved = {name: train.get(name) for name in ('negatives', 'unlabelled')}
        if self.data == _make_absolute(train.get('data_root')):  # These describe that data only.
            saved |= {name: train.get(name) for name in ('format', 'images', 'columns')}
        if not val.get('held_out_from'):
            saved['val'] = val.get('data_root')
        is_separate = test.get('split') == 'test' and not test.get('held_out_from')
        # `tools/train.py` never reads the test data, so its config may name a missing directory.
        if is_separate and all(map(os.path.exists, _make_absolute(test.get('data_root')))):
            saved['test'] = test.get('data_root')
        for name, value in saved.items():
            setattr(self, name, getattr(self, name) or value)

    @cached_property
    def recipe_cfg(self) -> Config:
        return load_recipe(self.recipe or _DEFAULT_RECIPE)

    @property
    def holdout(self) -> float:
        dataset = self.recipe_cfg.train_dataloader.dataset
        return 0 if self.val else dataset.get('holdout') or DEFAULT_HOLDOUT


def _is_saved_config(cfg: Config) -> bool:
    """Return whether `cfg` is a run's `config.py`, whose data and schedule are already set."""
    return 'work_dir' in cfg and 'launcher' in cfg


def _is_run_of_recipe(saved_path: Path, recipe: str | None) -> bool:
    """Return whether `recipe` is omitted, or is the name of the recipe that started the run."""
    if recipe not in RECIPES:
        return recipe is None
    saved = load_recipe(str(saved_path))
    if 'recipe_name' in saved:
        return saved.recipe_name == recipe
    # Release 0.1.0 saved no name. Each of its recipes has a different backbone.
    backbones = saved.model.backbone, load_recipe(recipe).model.backbone
    return all(backbones[0].get(k) == backbones[1].get(k) for k in ('model_name', 'out_indices'))


def load_recipe(recipe: str) -> Config:
    """Load the config of a recipe name or path."""
    if recipe in RECIPES:
        return Config.fromfile(str(files('mmseg_iboxcla.configs') / RECIPES[recipe]))
    if not os.path.isfile(recipe):
        raise UserError(f'recipe must be {", ".join(RECIPES)} or a config file, got {recipe!r}.')
    return Config.fromfile(recipe)


def build_config(options: TrainOptions, sources: Sequence[Annotations]) -> Config:
    """Build the config. `sources` are the parsed data, negatives and unlabelled images."""
    cfg = copy.deepcopy(options.recipe_cfg)
    if not _is_saved_config(cfg):
        cfg.recipe_name = Path(options.recipe or _DEFAULT_RECIPE).name
    if options.labels:
        _set_label_transform(cfg, options.labels, sources)
    cfg.update(work_dir=options.work_dir, resume=options.resume)
    seed = cfg.get('randomness', {}).get('seed', 0) if options.seed is None else options.seed
    cfg.merge_from_dict({'randomness.seed': seed})
    progress_hook = dict(type='ProgressBarHook')  # A saved config.py already lists it.
    other_hooks = [hook for hook in cfg.get('custom_hooks', ()) if hook != progress_hook]
    cfg.custom_hooks = [*other_hooks, progress_hook]
    _configure_datasets(cfg, options, sources)
    # Merged twice: the schedule depends on overrides such as the batch size, and may be overridden.
    overrides = _parse_overrides(options.cfg_options or ())
    merge_overrides(cfg, overrides)
    if _is_saved_config(options.recipe_cfg) and options.epochs in (None, cfg.train_cfg.max_epochs):
        return cfg
    image_count = sum(len(select_split(s.records, 'train', options.holdout)) for s in sources)
    fit_schedule(cfg, options.epochs, math.ceil(image_count / cfg.train_dataloader.batch_size))
    merge_overrides(cfg, overrides)
    return cfg


def _set_label_transform(cfg: Config, labels: str, sources: Sequence[Annotations]) -> None:
    """Replace the recipe's `MaskTo*` transform with the one that derives `labels`."""
    for record in chain(*(source.records for source in sources if source.format != 'unlabelled')):
        is_convertible = dict(masks=record.has_mask and not record.strokes, tags=not record.strokes)
        is_convertible['boxes'] = is_convertible['masks'] or record.boxes is not None
        if not is_convertible.get(labels, record.has_mask):
            raise FileError(record.image, f'cannot derive {labels} from its label. Drop --labels.')
    if labels in WEAK_LABEL_TRANSFORMS:
        pipeline = cfg.train_dataloader.dataset.pipeline
        label_steps = [step for step in pipeline if step.type.startswith(_LABEL_STEP_PREFIXES)]
        pipeline[:] = [step for step in pipeline if step not in label_steps]
        index = 1 + [step.type for step in pipeline].index('LoadLabels')
        names = [WEAK_LABEL_TRANSFORMS[labels].__name__]
        names += ['BoundScribbles'] if labels == 'scribbles' else []
        steps_by_name = {step.type: step for step in label_steps}  # To keep their arguments.
        pipeline[index:index] = [steps_by_name.get(name, ConfigDict(type=name)) for name in names]


def _parse_overrides(overrides: Sequence[str]) -> dict:
    if malformed := [override for override in overrides if '=' not in override]:
        raise UserError(f'--cfg-options must have the form KEY=VALUE, got {malformed[0]!r}.')
    pairs = (override.split('=', 1) for override in overrides)
    return {key: DictAction._parse_iterable(value) for key, value in pairs}


def _configure_datasets(cfg: Config, options: TrainOptions, sources: Sequence[Annotations]) -> None:
    has_head = 'decode_head' in cfg.model
    metainfo = build_metainfo(sources, has_background=has_head or None)
    (cfg.model.decode_head if has_head else cfg.model).num_classes = len(metainfo['classes'])

    common: dict = dict(data_root=options.data, negatives=options.negatives)
    common.update(format=options.format, images=options.images)
    held_out = dict(common, held_out_from=[*options.data, *options.negatives])
    train = dict(common, split='train', holdout=options.holdout, unlabelled=options.unlabelled)
    train['mask_share'] = options.mask_share
    if options.mask_share is None:  # A saved config that omits it trained with the default, 0.
        default = float(not _is_saved_config(options.recipe_cfg))
        train['mask_share'] = cfg.train_dataloader.dataset.get('mask_share', default)
    train.update(val_root=options.val, test_root=options.test)
    held_out['test_root'] = options.test
    val = dict(dict(data_root=options.val) if options.val else held_out, split='val')
    test = val
    if options.test:
        test = dict(data_root=options.test, split='test')
    elif any(record.split == 'test' for source in sources for record in source.records):
        test = dict(held_out, split='test')

    for name, settings in dict(train=train, val=val, test=test).items():
        loader = cfg[f'{name}_dataloader']
        pipeline = loader.dataset.pipeline
        settings = dict(settings, columns=options.columns)
        settings = _get_sampling_settings(loader.dataset, len(sources)) | settings
        loader.dataset = dict(type='WeakDataset', **settings, metainfo=metainfo, pipeline=pipeline)
    if options.ratio:
        cfg.train_dataloader.sampler = dict(type='SourceRatioSampler', ratio=list(options.ratio))


def _get_sampling_settings(dataset: ConfigDict, source_count: int) -> dict:
    """Return the settings of a recipe's dataset that also apply to other data."""
    settings = {key: dataset[key] for key in ('holdout', 'seed', 'share') if key in dataset}
    if isinstance(settings.get('share'), Sequence) and len(settings['share']) != source_count:
        del settings['share']  # It has one value for each of the recipe's own sources.
    return settings


def fit_schedule(cfg: Config, epochs: int | None, steps_per_epoch: int) -> None:
    """Add epochs and shorten the warm-up for small datasets. Recipes assume about 1,400 images."""
    loop = cfg.train_cfg
    loop.max_epochs = epochs or loop.max_epochs
    if loop.type != 'EpochBasedTrainLoop':
        return
    loop.max_epochs = epochs or max(loop.max_epochs, _MIN_ITERATIONS // max(steps_per_epoch, 1))
    interval = math.ceil(loop.max_epochs / _MAX_VALIDATIONS)
    loop.val_interval = max(loop.val_interval, interval)
    if steps_per_epoch < 50:
        cfg.default_hooks.checkpoint.interval = interval
    for scheduler in cfg.get('param_scheduler', ()):
        if scheduler.type == 'LinearLR':
            scheduler.end = max(2, min(scheduler.end, loop.max_epochs * steps_per_epoch // 10))
