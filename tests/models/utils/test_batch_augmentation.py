import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from mmseg_iboxcla.models.utils.batch_augmentation import (
    BatchAugmentation,
    average_tta_outputs,
    build_gaussian_matrix,
)
from mmseg_iboxcla.models.utils.network_outputs import NetworkOutputs
from mmseg_iboxcla.models.utils.resize import resize


@given(st.floats(0.3, 3))
def test_blur_matches_scipy_away_from_the_border(sigma):
    signal = np.random.default_rng(0).random(50, dtype=np.float32)
    blurred = build_gaussian_matrix(torch.tensor([[sigma / 50]]), 50).numpy() @ signal
    np.testing.assert_allclose(blurred[13:-13], gaussian_filter1d(signal, sigma)[13:-13], atol=1e-3)


def test_blur_changes_half_of_the_images_and_keeps_the_mean_color():
    torch.manual_seed(0)
    images = torch.rand(200, 3, 24, 32)
    augmented = BatchAugmentation(blur=0.2)(images, 0, 1)
    is_unchanged = (augmented == images).flatten(1).all(1)
    assert 80 < is_unchanged.sum() < 120
    torch.testing.assert_close(augmented.mean((2, 3)), images.mean((2, 3)), atol=0.02, rtol=0)


@given(st.lists(st.sampled_from([1, 2, 4]), min_size=1, max_size=5))
def test_tta_flips_are_inverted_before_averaging(scales):
    images = torch.rand(2, 3, 6, 8, generator=torch.Generator().manual_seed(0))
    ramp, widths = torch.arange(8.0), []

    def forward(view, size):
        """Return the input plus a horizontal ramp, whose direction reveals the flip."""
        widths.append(view.shape[3])
        presence = torch.full((2, 1, 1, 1), float(len(widths)))
        return NetworkOutputs(resize(view, size) + ramp, (), size, presence)

    mean = average_tta_outputs(forward, images, scales)
    ramps = [ramp, ramp.flip(0), ramp.flip(0), ramp, ramp]
    expected = [
        resize(resize(images, (6 * scale, 8 * scale)), (6, 8)) + offset
        for scale, offset in zip(scales, ramps, strict=False)
    ]
    assert widths == [8 * scale for scale in scales]
    torch.testing.assert_close(mean.logits, torch.stack(expected).mean(0))
    assert mean.presence.flatten().tolist() == [(len(scales) + 1) / 2] * 2


def test_color_jitter_differs_per_image_and_moves_no_pixel():
    images = torch.full((4, 3, 16, 16), 100.0)
    images[:, 0, 4:8, 4:8] = 160
    view = BatchAugmentation(jitter=0.3, hue=0.1, cast=0.1)(images, 0, 1)
    assert len({image[0, 0, 0].item() for image in view}) == 4
    assert torch.equal((view != view[..., :1, :1]).any(1), images[:, 0] == 160)
    torch.testing.assert_close(BatchAugmentation(hue=0.5)(images, 0, 1).mean(1), images.mean(1))
    assert BatchAugmentation(scales=[0.75])(images, 0, 1).shape == (4, 3, 12, 12)
