"""SAM 2.1, prompted with boxes. It was trained on masks, which reported results must state."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from scipy.special import expit

from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.structures.geometry import round_boxes
from mmseg_iboxcla.utils.device import autocast, select_device
from mmseg_iboxcla.utils.optional_dependencies import require_extra

DEFAULT_SAM_MODEL = 'facebook/sam2.1-hiera-tiny'
DEFAULT_INPUT_SIZE = 512

_MEAN, _STD = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])
_PROMPT_BATCH_SIZE = 16


class BoxPrompter:
    """Prompt SAM with boxes: `BoxPrompter()(image, boxes)`.

    Args:
        model: A SAM 2 model's name on the Hugging Face hub, or its directory.
        size: The input side length, a multiple of 32. SAM was trained at 1024.
        device: A PyTorch device. By default CUDA, if there is one.
    """

    def __init__(
        self,
        model: str = DEFAULT_SAM_MODEL,
        size: int = DEFAULT_INPUT_SIZE,
        device: str | None = None,
    ) -> None:
        require_extra('sam', 'transformers')
        from transformers import Sam2Config, Sam2Model

        try:
            # The published configs describe the video model, of which this is the image part.
            config = Sam2Config(**Sam2Config.get_config_dict(model)[0] | dict(model_type='sam2'))
            config.prompt_encoder_config.image_size = size
            config.vision_config.backbone_feature_sizes = [[size // s] * 2 for s in (4, 8, 16)]
            network, loading_info = Sam2Model.from_pretrained(
                model, config=config, use_safetensors=True, output_loading_info=True
            )
            if loading_info['missing_keys']:
                raise OSError('it is not a SAM 2 model')
        except Exception as error:  # The hub's client and transformers have no common error class.
            raise UserError(
                f'{model} could not be loaded ({error}). Download '
                f'https://huggingface.co/{DEFAULT_SAM_MODEL} and pass its directory instead.'
            ) from error
        self.size, self.device = size, select_device(device)
        self.network = network.to(self.device).eval()

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a probability map of each box's size, for RGB `(H, W, 3)` and `(N, 4)` boxes."""
        if not len(boxes):
            return
        resized = cv2.resize(image, (self.size,) * 2, interpolation=cv2.INTER_AREA)
        pixels = ((torch.from_numpy(resized) - _MEAN) / _STD).permute(2, 0, 1)[None]
        with autocast(self.device):
            embeddings = self.network.get_image_embeddings(pixels.to(self.device))
        scale = self.size / np.array(image.shape[1::-1] * 2)
        for start in range(0, len(boxes), _PROMPT_BATCH_SIZE):
            batch = boxes[start : start + _PROMPT_BATCH_SIZE]
            # SAM takes pixel centers. Its decoder keeps float32 for their coordinates.
            prompts = torch.tensor(batch * scale - 0.5, dtype=torch.float32, device=self.device)
            masks = self.network(
                image_embeddings=[level.float() for level in embeddings],
                input_boxes=prompts[None],
                multimask_output=False,
            ).pred_masks[0, :, 0]
            corners = round_boxes(batch, image.shape)
            for logits, (x1, y1, x2, y2) in zip(masks.cpu().numpy(), corners, strict=True):
                yield expit(cv2.resize(logits, image.shape[1::-1])[y1:y2, x1:x2])
