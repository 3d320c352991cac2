"""The `export` command: convert a model file to ONNX."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.fileio.atomic_write import write_new_file
from mmseg_iboxcla.fileio.model_file import METADATA_KEY
from mmseg_iboxcla.inference.backends import is_onnx, load_onnx_backend
from mmseg_iboxcla.inference.network import Network
from mmseg_iboxcla.models.utils.resize import resize
from mmseg_iboxcla.utils.optional_dependencies import require_extra

TOLERANCE = 1e-3


class _WithProbabilities(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.network(images)
        return dict(probabilities=maps['logits'].softmax(1), **maps)


def export_onnx(model: StrPath, out: StrPath, overwrite: bool = False) -> float:
    """Export a model, and save it only if it matches PyTorch at another batch size.

    Args:
        model: A `.safetensors` model.
        out: The `.onnx` file to write.
        overwrite: Whether to replace an existing `out` that has other content.

    Returns:
        The maximum absolute difference from PyTorch's probabilities, at most `TOLERANCE`.
    """
    require_extra('onnx', 'onnx', 'onnxscript', 'onnxruntime')
    if not is_onnx(Path(out)):
        raise FileError(out, 'the name must end in .onnx. Choose another --out.')
    network = Network(model)
    network.require_encoder_decoder('ONNX form')
    graph = _WithProbabilities(network).eval()
    noise = torch.rand(3, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    images = (255 * resize(noise, network.spec.size[::-1])).round()
    expected = graph(images)
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    with warnings.catch_warnings(action='ignore'):
        program = torch.onnx.export(
            graph,
            (images[:2],),
            input_names=['images'],
            output_names=list(expected),
            dynamic_shapes=[{0: torch.export.Dim('batch')}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props[METADATA_KEY] = network.spec.to_json()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which contain local paths.
    with write_new_file(out, overwrite) as temporary_path:
        program.save(temporary_path, external_data=False)
        maps = load_onnx_backend(temporary_path).run(images.permute(0, 2, 3, 1).byte().numpy())
        probabilities = torch.from_numpy(maps['logits']).softmax(1)
        difference = float((probabilities - expected['probabilities']).abs().max())
        if not difference <= TOLERANCE:
            cause = f'its export differs from PyTorch by {difference:.2g}, so it was not saved.'
            raise FileError(model, f'{cause} Predict from the .safetensors file.')
    return difference
