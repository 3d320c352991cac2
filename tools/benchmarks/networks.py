"""Implementations that run a network. The weights are random, which does not affect timing."""

import itertools
import random
import shutil
import tempfile
from pathlib import Path

import torch
from mmengine.device import get_device

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.apis.recipes import TrainOptions, build_config
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.fileio.png import write_mask, write_png
from mmseg_iboxcla.structures.loss_targets import LossTargets
from mmseg_iboxcla.utils.device import disable_malloc_trimming
from mmseg_iboxcla.visualization.drawing import draw_overlay
from tests.reference import literal

# isort: split
from mmseg.registry import DATASETS, MODELS, RUNNERS


def build_benchmark_config(recipe, data, work_dir, *options):
    options = ['model.backbone.pretrained=False', *options]
    train_options = TrainOptions([data], Path(work_dir), recipe, 'boxes', cfg_options=options)
    cfg = build_config(train_options, [read_annotations(data)])
    cfg.custom_hooks = []
    return cfg


def _build_step_config(recipe, data, batch_size, *options):
    """Build a config with the augmentation scale fixed at 1, so that all steps do equal work."""
    scales = [f'model.{view}_view.scales=[1]' for view in ('student', 'teacher')]
    settings = (
        f'train_dataloader.batch_size={batch_size}',
        'default_hooks.teacher.warmup=0',
        *scales,
    )
    return build_benchmark_config(
        recipe, data, tempfile.mkdtemp(dir=data.parent), *settings, *options
    )


def prepare_reference_step(data, batch_size):
    """Prepare a float32, eager, channels-first step with a plain optimizer and EMA loop."""
    from mmengine.dataset import pseudo_collate
    from mmengine.registry import init_default_scope

    init_default_scope('mmseg')
    cfg = _build_step_config('paper', data, batch_size)
    model = MODELS.build(cfg.model).to(get_device(), memory_format=torch.contiguous_format).train()
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    items = pseudo_collate([dataset[index] for index in range(batch_size)])
    student, teacher, preprocessor = model.student, model.teacher, model.data_preprocessor
    optimizer = torch.optim.AdamW(student.parameters(), 1e-4, weight_decay=1e-4, foreach=False)

    def forward_network(network, images):
        levels = network['neck'](network['backbone'].net(images))
        return network['decode_head'](levels), levels

    def run_step():
        images, samples = preprocessor(items, True).values()
        box_masks = LossTargets.from_data_samples(samples, images.device).box_masks
        with torch.no_grad():
            view = model.teacher_view(images, preprocessor.mean, preprocessor.std)
            teacher_outputs = forward_network(teacher, view.contiguous())
        student_outputs = forward_network(student, images)
        losses = literal.compute_losses(*student_outputs, *teacher_outputs, box_masks)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        optimizer.step()
        for name, value in teacher.state_dict().items():
            value.copy_(0.99 * value + 0.01 * weights[name])

    weights = student.state_dict()
    return run_step


def prepare_training_step(recipe, data, batch_size, *options, loading=False):
    """Prepare a step and EMA update or, with `loading`, a full iteration of `tools/train.py`."""
    runner = RUNNERS.build(_build_step_config(recipe, data, batch_size, *options))
    loop = runner.train_loop
    loop.run = lambda: runner.call_hook('before_train')
    runner.call_hook = _skip_hook('after_run', runner.call_hook)
    runner.train()
    runner.call_hook('before_train_epoch')
    runner.model.train()
    batches = itertools.chain.from_iterable(itertools.repeat(loop.dataloader))
    if loading:
        return lambda: loop.run_iter(0, next(batches))
    items, teacher_hook = next(batches), next(h for h in runner.hooks if hasattr(h, 'decay'))

    def run_step():
        runner.model.train_step(items, runner.optim_wrapper)
        teacher_hook.after_train_iter(runner, 0)

    return run_step


def _skip_hook(skipped, call_hook):
    return lambda name, **arguments: name == skipped or call_hook(name, **arguments)


def write_model(recipe, data, work_dir):
    """Write an untrained model to `work_dir`."""
    cfg = build_benchmark_config(recipe, data, work_dir, 'train_dataloader.batch_size=2')
    del cfg.default_hooks['prior']
    runner = RUNNERS.build(cfg)
    runner.call_hook('before_run')
    runner.build_train_loop(runner._train_loop)
    random.seed(0)
    # Zero epochs: the hooks still write `config.py` and the model file.
    runner.train_loop._max_epochs = 0
    runner.train()
    return lambda: None


def prepare_inference_model_loop(run, images, out):
    from mmseg.apis import inference_model, init_model

    model = init_model(str(run / 'config.py'), str(run / 'model.safetensors'), get_device())
    palette = model.dataset_meta['palette']

    def run_workload():
        for path in sorted(images.iterdir()):
            mask = inference_model(model, str(path)).pred_sem_seg.data[0].byte().cpu().numpy()
            write_mask(out / f'masks/{path.stem}.png', mask, palette)
            write_png(
                out / f'overlays/{path.stem}.png', draw_overlay(read_image(path), mask, palette)
            )

    return run_workload


def prepare_predict_files(model, source, out, **options):
    from mmseg_iboxcla import Predictor
    from mmseg_iboxcla.apis.predict import predict_files

    if get_device() == 'cpu':
        disable_malloc_trimming()  # As `iboxcla predict` does.
    predictor = Predictor(model)

    def run_workload():
        shutil.rmtree(out, ignore_errors=True)
        predict_files(predictor, source, out, **options)

    return run_workload
