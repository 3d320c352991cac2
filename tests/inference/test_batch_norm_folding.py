import pytest
import timm
import torch
from torch import nn

from mmseg_iboxcla.inference.batch_norm_folding import prepare_for_inference


@pytest.mark.parametrize(
    ('name', 'expected_all_folded'),
    [
        ('test_resnet', False),
        ('efficientnet_b0', True),
        ('test_efficientnet', True),
        ('mobilenetv2_050', True),
        ('tf_efficientnet_b0', False),
        ('mobilenetv4_conv_small_035', False),
    ],
)
def test_folding_changes_no_feature(name, expected_all_folded):
    torch.manual_seed(0)
    network, images = timm.create_model(name, features_only=True), torch.randn(4, 3, 64, 64)
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    with torch.no_grad():
        for norm in norms:
            norm.momentum = 1
            norm.weight.uniform_(0.5, 1)
            norm.bias.normal_(std=0.3)
        network(images)
        expected = network.eval()(images)
        prepare_for_inference(network, torch.float32)
        torch.testing.assert_close(network(images), expected, atol=1e-3, rtol=1e-3)
    assert expected_all_folded == set(norms).isdisjoint(network.modules())
