"""Shows where a pretrained ResNet-18 finds the classes that it sees in a photo, by Grad-CAM."""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from pictures import picture
from PIL import Image, ImageOps

import irgrad as paddle
from irgrad import Tensor, nn
from irgrad.vision.models import ResNet, resnet18

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"
"""Its configuration names ImageNet's classes, which that of the weights does not."""
SIDE = 288
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "float32")


def load_network() -> ResNet:
    """PyTorch has other names for running statistics, and stores a linear layer transposed."""
    weights = paddle.load(hf_hub_download(WEIGHTS, "model.safetensors"), return_numpy=True)
    weights["fc.weight"] = weights["fc.weight"].T
    network = resnet18()
    network.set_state_dict(
        {
            name: weights[name.replace("_mean", "running_mean").replace("_variance", "running_var")]
            for name in network.state_dict()
        }
    )
    network.eval()
    return network


def load_photo(path: str | None = None) -> np.ndarray:
    """The middle square, in [0, 1]. By default it is a portrait that comes with Matplotlib."""
    with Image.open(path or get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    return np.asarray(ImageOps.fit(upright, (SIDE, SIDE)), "float32") / 255


def grad_cam(network: ResNet, photo: np.ndarray, count: int) -> list[tuple[int, float, np.ndarray]]:
    """The likeliest classes, each with its probability and a map of the evidence for it."""
    features: list[Tensor] = []
    hook = network.layer4.register_forward_post_hook(lambda _, __, output: features.append(output))
    (logits,) = network(paddle.to_tensor(((photo - MEAN) / DEVIATION).transpose(2, 0, 1)[None]))
    hook.remove()
    chances, labels = nn.functional.softmax(logits).topk(count)
    found = []
    for label, chance in zip(labels.tolist(), chances.tolist(), strict=True):
        # Each feature map counts by its mean effect on the class's score.
        (slope,) = paddle.grad(logits[label], features, retain_graph=True)
        evidence = (slope.mean([2, 3], keepdim=True) * features[0]).sum([0, 1])
        found.append((label, chance, nn.functional.relu(evidence).numpy()))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="default: a portrait of Grace Hopper")
    photo = load_photo(parser.parse_args().photo)
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    found = grad_cam(load_network(), photo, 3)

    with picture("grad_cam", 1, 1 + len(found), (12, 3.4)) as axes:
        for each in axes:
            each.imshow(photo)
            each.set_axis_off()
        for each, (label, chance, heat) in zip(axes[1:], found, strict=True):
            print(title := f"{names[str(label)].partition(',')[0]}: {chance:.0%}")
            whole = (*each.get_xlim(), *each.get_ylim())
            each.imshow(heat, "inferno", alpha=0.65, extent=whole, interpolation="bicubic")
            each.set_title(title)


if __name__ == "__main__":
    main()
