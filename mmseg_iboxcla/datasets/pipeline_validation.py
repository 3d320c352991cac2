"""Reject pipelines that transform the image without transforming its boxes."""

from collections.abc import Iterator

from mmengine.dataset import Compose

from mmseg_iboxcla.errors import UserError

_STOCK_BOX_SAFE = {
    *('LoadImageFromFile', 'Resize', 'RandomResize', 'RandomChoiceResize', 'RandomFlip'),
    *('PhotoMetricDistortion', 'AdjustGamma', 'CLAHE', 'RandomGrayscale', 'Rerange'),
}
_WRAPPERS = {'Compose', 'RandomApply', 'RandomChoice'}


def _flatten_transforms(transform: object) -> Iterator[object]:
    if type(transform).__name__ not in _WRAPPERS:
        yield transform
        return
    children = vars(transform)['transforms']
    for step in children if isinstance(children, list) else [children]:
        yield from _flatten_transforms(step)


def require_box_safe(pipeline: Compose) -> None:
    """Allow only `_STOCK_BOX_SAFE` transforms, and classes that set `box_safe = True`."""
    for step in _flatten_transforms(pipeline):
        name = type(step).__name__
        if name not in _STOCK_BOX_SAFE and not getattr(step, 'box_safe', False):
            raise UserError(
                f'{name} does not preserve tight boxes. Use RandomZoom, RandomFlipTurn, Resize and '
                'PackWeakInputs. Set `box_safe = True` on a transform that updates `gt_bboxes`.'
            )
