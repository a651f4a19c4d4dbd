"""Paddle's published weights, trained on ImageNet."""

from typing import TypeVar

from irgrad.frontend.downloads import Download
from irgrad.nn.layer import Layer
from irgrad.serialization import load

L = TypeVar("L", bound=Layer)

HOST = "https://paddle-hapi.bj.bcebos.com/models"
SUMS = {
    "mobilenet_v2_x1.0": "0340af0a901346c8d46f4529882fb63d",
    "resnet18": "cf548f46534aa3560945be4b95cd11c4",
    "resnet34": "8d2275cf8706028345f78ac0e1d31969",
    "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
    "resnet101": "02f35f034ca3858e1e54d4036443c92d",
    "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
    "resnext50_32x4d": "dc47483169be7d6f018fcbb7baf8775d",
    "resnext50_64x4d": "063d4b483e12b06388529450ad7576db",
    "resnext101_32x4d": "967b090039f9de2c8d06fe994fb9095f",
    "resnext101_64x4d": "98e04e7ca616a066699230d769d03008",
    "resnext152_32x4d": "18ff0beee21f2efc99c4b31786107121",
    "resnext152_64x4d": "77c4af00ca42c405fa7f841841959379",
    "wide_resnet50_2": "0282f804d73debdab289bd9fea3fa6dc",
    "wide_resnet101_2": "d4360a2d23657f059216f5d5a1a9ac93",
}


def with_weights(network: L, name: str) -> L:
    """A last layer for another number of classes keeps its fresh weights, with a warning."""
    if name not in SUMS:
        raise ValueError(f"there are no pretrained weights for {name}")
    saved = load(Download(f"{HOST}/{name}.pdparams", SUMS[name]).fetch(), return_numpy=True)
    own = network.state_dict()
    network.set_state_dict(
        {key: x for key, x in saved.items() if key in own and list(x.shape) == own[key].shape}
    )
    return network
