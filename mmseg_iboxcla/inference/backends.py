"""PyTorch and ONNX Runtime backends with a common interface."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.model_file import ModelSpec
from mmseg_iboxcla.utils.optional_dependencies import require_extra


class Backend(NamedTuple):
    """`run` maps `(N, H, W, 3)` 8-bit RGB to `Prediction`'s arrays. `map` applies it to batches."""

    spec: ModelSpec
    run: Callable[[np.ndarray], dict[str, np.ndarray]]
    map: Callable[[Callable, Iterable], Iterator] = map


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == '.onnx'


def load_torch_backend(path: Path, device: str | None, exact: bool, test_cfg: dict) -> Backend:
    import torch

    from mmseg_iboxcla.inference.batch_norm_folding import prepare_for_inference
    from mmseg_iboxcla.inference.network import Network
    from mmseg_iboxcla.utils import device as devices

    target = devices.select_device(device)
    dtype = torch.float32 if exact else devices.get_autocast_dtype(target.type)
    network = Network(path, test_cfg).to(target)
    prepare_for_inference(network, dtype)

    @torch.inference_mode()
    def run_batch(images: np.ndarray) -> dict[str, np.ndarray]:
        batch = torch.from_numpy(images).to(target).permute(0, 3, 1, 2)
        with devices.autocast(target, dtype):
            return {name: maps.cpu().numpy() for name, maps in network(batch).items()}

    map_batches = devices.map_with_two_workers if target.type == 'cpu' else map
    return Backend(network.spec, run_batch, map_batches)


def load_onnx_backend(path: Path) -> Backend:
    require_extra('onnx', 'onnxruntime')
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Spinning threads would starve the ones that decode and write.
    options.add_session_config_entry('session.intra_op.allow_spinning', '0')
    local_providers = ('CUDAExecutionProvider', 'CPUExecutionProvider')
    providers = [name for name in local_providers if name in onnxruntime.get_available_providers()]
    try:
        session = onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        raise FileError(path, f'the model cannot be read ({error}). Export it again.') from error

    names = [output.name for output in session.get_outputs() if output.name != 'probabilities']

    def run_batch(images: np.ndarray) -> dict[str, np.ndarray]:
        inputs = dict(images=images.transpose(0, 3, 1, 2).astype(np.float32))
        return dict(zip(names, session.run(names, inputs), strict=True))

    metadata = session.get_modelmeta().custom_metadata_map
    return Backend(ModelSpec.from_metadata(metadata, path), run_batch)
