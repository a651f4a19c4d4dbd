"""The standard networks. `test_as_in_paddle.py` compares their outputs with Paddle's."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad.vision import models


@pytest.mark.parametrize(
    ("build", "published"), [(models.resnet18, 11_689_512), (models.mobilenet_v2, 3_504_872)]
)
def test_a_network_has_its_published_number_of_weights(build, published):
    network = build()
    assert sum(x.size for x in network.parameters() if x.trainable) == published
    assert network(paddle.zeros([2, 3, 224, 224])).shape == [2, 1000]


def test_a_network_without_its_head_gives_feature_maps():
    network = models.ResNet(models.resnet.BottleneckBlock, 18, 4, 0, with_pool=False, groups=2)
    assert network(paddle.zeros([2, 3, 64, 96])).shape == [2, 2048, 2, 3]
    assert network.state_dict()["layer2.1.conv2.weight"].shape == [16, 8, 3, 3]


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_a_network_converts_to_one_program(name):
    paddle.disable_static()
    network = getattr(models, name)(num_classes=3)
    network.eval()
    x = paddle.randn([1, 3, 32, 32])
    want = network(x).numpy()
    got = paddle.jit.to_static(network, full_graph=True)(x).numpy()
    np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max())
