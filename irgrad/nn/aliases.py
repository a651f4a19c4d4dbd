"""The spellings that Paddle 3.3 shares with PyTorch."""

from irgrad.nn import containers, convolution, layer, padding, stateless

Module, ModuleDict, ModuleList = layer.Layer, containers.LayerDict, containers.LayerList
SiLU = stateless.Silu
AdaptiveAvgPool1d = stateless.AdaptiveAvgPool1D
AdaptiveAvgPool2d = stateless.AdaptiveAvgPool2D
AdaptiveAvgPool3d = stateless.AdaptiveAvgPool3D
AdaptiveMaxPool1d = stateless.AdaptiveMaxPool1D
AdaptiveMaxPool2d = stateless.AdaptiveMaxPool2D
AdaptiveMaxPool3d = stateless.AdaptiveMaxPool3D
CircularPad1d = padding.CircularPad1D
CircularPad2d = padding.CircularPad2D
CircularPad3d = padding.CircularPad3D
ConstantPad1d = padding.ConstantPad1D
ConstantPad2d = padding.ConstantPad2D
ConstantPad3d = padding.ConstantPad3D
Conv1d = convolution.Conv1D
Conv2d = convolution.Conv2D
Conv3d = convolution.Conv3D
LPPool1d = stateless.LPPool1D
LPPool2d = stateless.LPPool2D
ReflectionPad1d = padding.ReflectionPad1D
ReflectionPad2d = padding.ReflectionPad2D
ReflectionPad3d = padding.ReflectionPad3D
ReplicationPad1d = padding.ReplicationPad1D
ReplicationPad2d = padding.ReplicationPad2D
ReplicationPad3d = padding.ReplicationPad3D
