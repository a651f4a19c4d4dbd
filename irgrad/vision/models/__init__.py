"""Standard networks, whose `state_dict` has the keys that Paddle's has."""

from irgrad.vision.models.lenet import *
from irgrad.vision.models.mobilenetv2 import *
from irgrad.vision.models.resnet import *
