"""The small networks inside the pipelines."""

from itertools import pairwise

from torch import nn

from benchmarks.zoo.subject import Size

HEIGHT, WIDTH = Size("height", 32, 64, 128), Size("width", 32, 96, 128)


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def convnet(*widths: int, stride: int = 2) -> nn.Sequential:
    layers = []
    for before, after in pairwise(widths):
        convolution = nn.Conv2d(before, after, 3, stride, 1)
        nn.init.kaiming_normal_(convolution.weight)  # the default would leave scores that hardly follow the image
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


def encoder(width: int) -> nn.TransformerEncoderLayer:
    return nn.TransformerEncoderLayer(width, 2, 2 * width, batch_first=True)
