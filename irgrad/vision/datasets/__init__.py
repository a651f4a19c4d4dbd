"""Standard sets of images, and folders of the user's own."""

from irgrad.vision.datasets.folders import DatasetFolder, ImageFolder
from irgrad.vision.datasets.standard import MNIST, Cifar10, Cifar100, FashionMNIST

__all__ = ["MNIST", "Cifar10", "Cifar100", "DatasetFolder", "FashionMNIST", "ImageFolder"]
