"""Check and load stored weights. mmengine only warns if they belong to another model."""

from collections.abc import Mapping

from torch import Tensor, nn

from mmseg_iboxcla.errors import UserError


def require_weights(module: nn.Module, stored: Mapping[str, Tensor], prefix: str = '') -> None:
    """Raise if `stored` lacks a tensor of `module`, or has it in another shape."""
    for name, tensor in module.state_dict().items():
        actual = stored.get(prefix + name)
        if actual is None and name.endswith('num_batches_tracked'):
            continue
        if actual is None or actual.shape != tensor.shape:
            cause = 'is missing' if actual is None else f'has shape {tuple(actual.shape)}'
            raise UserError(
                f'The checkpoint is of another model: {name} {cause}, where the config needs '
                f'{tuple(tensor.shape)}. Use the config.py that was saved beside it.'
            )


def load_weights_for_fine_tuning(model: nn.Module, stored: dict[str, Tensor]) -> None:
    """Load `stored`, except for classifiers of another shape and a missing presence head."""
    for name, tensor in model.state_dict().items():
        is_classifier = '.conv_seg.' in name or 'presence_head.classifier.' in name
        is_resized = is_classifier and stored.get(name, tensor).shape != tensor.shape
        if is_resized or (name.startswith('presence_head.') and name not in stored):
            stored[name] = tensor
    model.load_state_dict(stored, strict=False)
