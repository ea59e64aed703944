"""Heads: from an encoder's feature maps, finest first, to logits at a reduced size."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

WIDTH = 64
STARTING_LOGIT = -3.0
"""Most pixels are background. Starting there saves the steps that it would take to find out."""


def _projection(channels: int, kernel: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, WIDTH, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(WIDTH))


def resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")


class PyramidHead(nn.Module):
    """A feature pyramid: each level is added to the next finer one, down to stride 4."""

    def __init__(self, channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_projection(count) for count in channels)
        self.merge = nn.ModuleList(_projection(WIDTH, 3).append(nn.ReLU(inplace=True)) for _ in channels[1:])
        self.classify = nn.Conv2d(WIDTH, out_channels, 1)
        nn.init.constant_(cast(Tensor, self.classify.bias), STARTING_LOGIT)

    def forward(self, features: list[Tensor]) -> Tensor:
        fused = self.lateral[-1](features[-1])
        for level in reversed(range(len(self.merge))):
            fused = self.merge[level](self.lateral[level](features[level]) + resized(fused, features[level]))
        return self.classify(fused)


class ProductHead(nn.Module):
    """The paper's head: the last three stages are projected and multiplied at stride 8."""

    def __init__(self, channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(_projection(count) for count in channels)
        self.classify = nn.Conv2d(WIDTH, out_channels, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        fused = self.lateral[0](features[0])
        for lateral, feature in zip(self.lateral[1:], features[1:], strict=True):
            fused = fused * resized(lateral(feature), fused)
        return self.classify(fused)
