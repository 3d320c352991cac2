"""The pipeline builder. This is a module that configs import, and not a config.

Import it below the `_base_` assignment: above it, mmengine parses the file as a lazy config.
"""

from collections.abc import Sequence

from mmengine.config import ConfigDict


def set_pipelines(
    config: ConfigDict, *, test_size: tuple[int, int], train_pipeline: Sequence[dict] | None = None
) -> None:
    """Set `resize`, `test_pipeline`, `tta_pipeline` and the dataloaders' pipelines in place.

    Args:
        config: The `_base_` object of the calling config.
        test_size: Input `(width, height)` for validation, testing and prediction.
        train_pipeline: All training transforms. By default the inherited ones, at their own size.
    """
    config.resize = dict(config.resize, scale=test_size)
    config.test_pipeline = [
        config.resize if step.type == 'Resize' else step for step in config.test_pipeline
    ]
    config.tta_pipeline = [config.load_image, config.resize, config.flip_views]
    config.val_dataloader.dataset.pipeline = config.test_pipeline
    config.test_dataloader.dataset.pipeline = config.test_pipeline
    if train_pipeline is not None:
        config.train_dataloader.dataset.pipeline = list(train_pipeline)
