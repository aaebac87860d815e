"""Segmentation and inspection, with the statistics and morphology that follow the network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import ops

from benchmarks.zoo.sources.pipelines.layers import HEIGHT, WIDTH, convnet, mlp
from benchmarks.zoo.subject import BATCH, Input, between

IMAGES = Input("images", (BATCH, 3, HEIGHT, WIDTH), between(0, 1))
ONE_IMAGE = Input("image", (1, 3, HEIGHT, WIDTH), between(0, 1))


class PatchCore(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body = convnet(3, 8, 16, 16)
        self.register_buffer("bank", torch.rand(200, 16))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = F.avg_pool2d(self.body(images), 3, 1, 1)
        distances = torch.cdist(features.flatten(2).transpose(1, 2), self.bank[None]).topk(3, largest=False).values
        heat = distances.mean(2).view_as(features[:, 0])[:, None]
        return F.interpolate(heat, images.shape[2:], mode="bilinear", antialias=True), heat.amax((1, 2, 3))


class Equalizer(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(1, 8, 8), nn.Linear(8, 3)

    def forward(self, image: Tensor) -> Tensor:
        levels = (image.mean(1, keepdim=True) * 31).long()
        counts = torch.zeros(32).index_add(0, levels.flatten(), torch.ones_like(levels.flatten()).float())
        return self.head(self.body((counts.cumsum(0) / counts.sum())[levels]).mean((2, 3)))


class MaskBoxes(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 8), nn.Conv2d(8, 5, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        labels = self.head(self.body(image)).argmax(1)[0]
        present, areas = labels.unique(return_counts=True)
        is_in_row = (labels == present[:, None, None]).any(2)
        rows = torch.arange(labels.shape[0])
        tops, bottoms = torch.where(is_in_row, rows, 999).amin(1), torch.where(is_in_row, rows, 0).amax(1)
        return torch.stack([present, tops, bottoms], 1), areas


class PointRefiner(nn.Module):
    """PointRend."""

    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.coarse, self.fine = convnet(3, 8), nn.Conv2d(8, 1, 3, 2, 1), nn.Conv1d(8, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.body(images)
        logits = F.interpolate(self.coarse(features), features.shape[2:], mode="bilinear")
        unsure = (-logits.abs()).flatten(2).topk(32).indices
        refined = self.fine(features.flatten(2).gather(2, unsure.expand(-1, 8, -1)))
        return logits.flatten(2).scatter(2, unsure, refined).view_as(logits).sigmoid()


class Superpixels(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.assign, self.head = convnet(3, 8, 8), nn.Conv2d(8, 12, 1), mlp(8, 8, 3)

    def forward(self, image: Tensor) -> Tensor:
        features = self.body(image)
        regions, pixels = self.assign(features).argmax(1).flatten(), features[0].flatten(1).T
        members = F.one_hot(regions, 12).float()
        means = members.T @ pixels / members.sum(0).clamp(min=1)[:, None]
        return self.head(means)[regions].T.reshape(3, features.shape[2], features.shape[3])


class FaceAligner(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.find, self.embed = convnet(3, 8, 8, 8), nn.Conv2d(8, 5, 1), convnet(3, 8)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.find(self.body(image))[0].flatten(1).T
        corners, scores = found[:, :2].sigmoid() * 16, found[:, 4]
        boxes = torch.cat([corners, corners + 4 + found[:, 2:4].sigmoid() * 12], 1)
        boxes = boxes[ops.nms(boxes, scores, 0.6)[:4]]
        crops = ops.roi_align(image, [boxes], (8, 8), sampling_ratio=2)
        return boxes, F.normalize(self.embed(crops).mean((2, 3)))


class LaneFinder(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 8), nn.Conv2d(8, 2, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.head(self.body(images)).sigmoid()
        opened = F.max_pool2d(-F.max_pool2d(-maps, 3, 1, 1), 3, 1, 1)
        strength, columns = F.max_pool1d(opened.flatten(1, 2), 4, 4, return_indices=True)
        best = strength.argmax(2, keepdim=True)
        return columns.gather(2, best), strength.gather(2, best) > 0.5


class Codebook(nn.Module):
    """A residual vector quantizer."""

    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.encode, self.books = convnet(3, 8, 8), nn.Parameter(torch.randn(2, 16, 8))
        self.decode = nn.Sequential(nn.GroupNorm(2, 8), nn.Mish(), nn.ConvTranspose2d(8, 3, 3, 2, dilation=2))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        rest = latent = self.encode(images).permute(0, 2, 3, 1)
        codes = torch.zeros_like(rest[..., 0]).long()
        for book in self.books:
            nearest = (rest[..., None, :] - book).square().sum(-1).argmin(-1)
            rest, codes = rest - F.embedding(nearest, book), codes * 16 + nearest
        return self.decode((latent - rest).permute(0, 3, 1, 2)), codes


PIPELINES = (PatchCore, Equalizer, MaskBoxes, PointRefiner, Superpixels, FaceAligner, LaneFinder, Codebook)
