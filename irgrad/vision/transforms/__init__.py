"""What prepares an image for a network, as functions and as callable objects."""

from irgrad.vision.transforms import functional as functional
from irgrad.vision.transforms.base import BaseTransform as BaseTransform
from irgrad.vision.transforms.base import Compose as Compose
from irgrad.vision.transforms.colours import *
from irgrad.vision.transforms.fixed import *
from irgrad.vision.transforms.functional import *
from irgrad.vision.transforms.geometry import *
