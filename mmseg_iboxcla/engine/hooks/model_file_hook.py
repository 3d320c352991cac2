"""Save `model.safetensors`."""

from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_iboxcla.engine.bit_depth import get_bit_depth
from mmseg_iboxcla.engine.unwrap import unwrap_model
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.model_file import ModelSpec, write_model_file


@HOOKS.register_module()
class ModelFileHook(Hook):
    """Write the prediction weights and their `ModelSpec` when training ends."""

    def before_train(self, runner: Runner) -> None:
        # Built here, so that a config which cannot be serialized fails before training.
        cfg = runner.cfg.to_dict()
        metainfo = runner.train_dataloader.dataset.metainfo
        resize = next((s for s in cfg.get('test_pipeline', ()) if s['type'] == 'Resize'), None)
        if resize is None or resize.get('keep_ratio'):
            raise UserError(f'test_pipeline needs a Resize with keep_ratio=False, got {resize}.')
        preprocessor = cfg['model']['data_preprocessor']
        stored_keys = ('type', *unwrap_model(runner).STORED_KEYS)
        model_cfg = {key: value for key, value in cfg['model'].items() if key in stored_keys}
        self.spec = ModelSpec(
            model=_strip_training_settings(model_cfg),
            classes=list(metainfo['classes']),
            palette=[list(color) for color in metainfo['palette']],
            has_background=metainfo.get('has_background', True),
            size=list(resize['scale']),
            interpolation=resize.get('interpolation', 'bilinear'),
            channel_order='rgb' if preprocessor.get('bgr_to_rgb') else 'bgr',
            mean=list(preprocessor.get('mean') or [0, 0, 0]),
            std=list(preprocessor.get('std') or [1, 1, 1]),
            bit_depth=get_bit_depth(cfg['test_pipeline']),
        )
        self.spec.to_json()

    @master_only
    def after_train(self, runner: Runner) -> None:
        weights = unwrap_model(runner).predictor.state_dict()
        write_model_file(Path(runner.work_dir, 'model.safetensors'), self.spec, weights)


def _strip_training_settings(cfg: Any) -> Any:
    """Remove the source of the initial weights, which may be a private path, and `loss_decode`."""
    if not isinstance(cfg, dict):
        return cfg
    training_keys = ('init_cfg', 'pretrained', 'checkpoint_path', 'loss_decode', '_scope_')
    # Sorted as in `config.py`, so that a run resumed from it writes the same bytes.
    return {k: _strip_training_settings(cfg[k]) for k in sorted(cfg) if k not in training_keys}
