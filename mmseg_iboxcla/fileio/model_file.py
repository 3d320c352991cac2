"""Read and write `model.safetensors`: the prediction weights, with their spec as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from mmseg_iboxcla.errors import FileError, StrPath
from mmseg_iboxcla.fileio.atomic_write import write_bytes

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
METADATA_KEY = 'mmseg_iboxcla'


@dataclass(frozen=True)
class ModelSpec:
    """The metadata of a model file or of an exported ONNX file.

    Attributes:
        model: The mmseg config of the network.
        classes: Names by output channel. If `has_background`, the first is the background.
        palette: An RGB color for each class.
        size: The `(width, height)` that images are resized to, by `interpolation`.
        mean: Per-channel mean of the 0-255 values, in `channel_order`. `std` is likewise.
        bit_depth: The bits in use in the 16-bit training images. `None` if there were none.
    """

    model: dict[str, Any]
    classes: list[str]
    palette: list[list[int]]
    has_background: bool
    size: list[int]
    interpolation: str
    channel_order: str
    mean: list[float]
    std: list[float]
    bit_depth: int | None = None

    @property
    def dataset_meta(self) -> dict:
        return dict(classes=self.classes, palette=self.palette)

    def to_json(self) -> str:
        return json.dumps(dict(format_version=FORMAT_VERSION, **asdict(self)))

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str] | None, path: StrPath) -> 'ModelSpec':
        try:
            fields = json.loads((metadata or {})[METADATA_KEY])
            version = fields.pop('format_version')
            if version in range(1, FORMAT_VERSION + 1):
                return cls(**fields)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = 'this is not a model of mmseg_iboxcla. Use the model.safetensors of a run.'
            raise FileError(path, cause) from error
        cause = f'the file has format {version}, and this release reads up to {FORMAT_VERSION}.'
        raise FileError(path, f'{cause} Upgrade mmseg_iboxcla.')


def write_model_file(path: StrPath, spec: ModelSpec, weights: 'Mapping[str, Tensor]') -> None:
    from safetensors.torch import save  # Imports torch, which ONNX prediction does without.

    tensors = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    write_bytes(path, save(tensors, metadata={METADATA_KEY: spec.to_json()}))


def read_model_file(path: StrPath) -> 'tuple[ModelSpec, dict[str, Tensor]]':
    try:
        with safe_open(path, framework='pt') as file:
            spec = ModelSpec.from_metadata(file.metadata(), path)
            return spec, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        cause = f'the model file cannot be read ({error}). Check the path, or copy it again.'
        raise FileError(path, cause) from error
