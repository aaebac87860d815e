"""Models that resize, warp, tile or filter images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import HEIGHT, WIDTH, convnet, mlp
from benchmarks.zoo.subject import BATCH, Input, between, pixels

IMAGES = Input("images", (BATCH, 3, HEIGHT, WIDTH), between(0, 1))


class CameraClassifier(nn.Module):
    inputs = (Input("frames", (BATCH, HEIGHT, WIDTH, 3), pixels),)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 16), nn.Linear(16, 10)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        images = frames.flip(-1).permute(0, 3, 1, 2).float() / 255
        images = F.interpolate(images, (24, 24), mode="bilinear", antialias=True)
        return tuple(self.head(self.body((images - 0.45) / 0.225).mean((2, 3))).softmax(1).topk(3))


class SpatialTransformer(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.locate, self.angles, self.body = convnet(3, 8), mlp(8, 16, 6), convnet(3, 8, 16)

    def forward(self, images: Tensor) -> Tensor:
        theta = self.angles(self.locate(images).mean((2, 3))).view(-1, 2, 3) + torch.eye(2, 3)
        grid = F.affine_grid(theta, images.size(), align_corners=False)
        return self.body(F.grid_sample(images, grid, padding_mode="border", align_corners=False)).amax((2, 3))


class SegNet(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.down, self.middle, self.up = convnet(3, 8, stride=1), convnet(8, 8, stride=1), nn.Conv2d(8, 4, 3, 1, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pooled, places = F.max_pool2d(self.down(images), 2, return_indices=True)
        logits = self.up(F.max_unpool2d(self.middle(pooled), places, 2))
        return logits, logits.argmax(1).to(torch.uint8)


class TiledDenoiser(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.clean = mlp(3 * 64, 32, 3 * 64)

    def forward(self, images: Tensor) -> Tensor:
        tiles = self.clean(F.unfold(images, 8, stride=4).transpose(1, 2)).transpose(1, 2)
        size = images.shape[2:]
        return F.fold(tiles, size, 8, stride=4) / F.fold(torch.ones_like(tiles), size, 8, stride=4)


class FourierInpainter(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.down, self.spectral, self.up = convnet(3, 4, 4), nn.Conv2d(8, 8, 1), nn.ConvTranspose2d(4, 3, 4, 4)

    def forward(self, images: Tensor) -> Tensor:
        features = self.down(images)
        spectrum = torch.fft.rfft2(features, norm="ortho")
        real, imaginary = self.spectral(torch.cat([spectrum.real, spectrum.imag], 1)).relu().chunk(2, 1)
        mixed = torch.fft.irfft2(torch.complex(real, imaginary), features.shape[2:], norm="ortho")
        return self.up(features + mixed).sigmoid()


class ColourLookup(nn.Module):
    """A learned 3D lookup table."""

    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.tables = convnet(3, 8), nn.Linear(8, 3 * 5**3)

    def forward(self, images: Tensor) -> Tensor:
        table = self.tables(self.body(images).mean((2, 3))).view(-1, 3, 5, 5, 5)
        grid = images.permute(0, 2, 3, 1)[:, None] * 2 - 1
        return F.grid_sample(table, grid, align_corners=True)[:, :, 0]


class StyleGenerator(nn.Module):
    inputs = (Input("latent", (BATCH, 16)),)

    def __init__(self) -> None:
        super().__init__()
        self.mapping, self.colours = mlp(16, 16, 8), nn.Conv2d(8, 3, 1)
        self.start, self.weight = nn.Parameter(torch.randn(1, 8, 8, 8)), nn.Parameter(torch.randn(1, 8, 8, 3, 3))

    def forward(self, latent: Tensor) -> Tensor:
        weight = self.weight * (1 + self.mapping(latent))[:, None, :, None, None]
        weight = weight * weight.square().sum((2, 3, 4), keepdim=True).rsqrt()
        count = latent.shape[0]
        start = self.start.repeat(1, count, 1, 1)
        features = F.conv2d(start, weight.flatten(0, 1), padding=1, groups=count).view(-1, 8, 8, 8)
        features = F.interpolate(features, scale_factor=2.0, mode="bilinear")
        return self.colours(F.leaky_relu(features + 0.1 * torch.randn_like(features), 0.2))


class TextRecognizer(nn.Module):
    """A CRNN with greedy CTC decoding."""

    inputs = (Input("line", (1, 1, 16, WIDTH)),)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(1, 8, 16), nn.Linear(32, 12)
        self.reader = nn.LSTM(16, 16, bidirectional=True, batch_first=True)

    def forward(self, line: Tensor) -> tuple[Tensor, Tensor]:
        columns = self.body(line).amax(2).transpose(1, 2)
        scores, letters = self.head(self.reader(columns)[0])[0].softmax(1).max(1)
        keep = (letters != F.pad(letters, (1, 0), value=-1)[:-1]) & (letters != 0)
        return letters[keep], scores[keep].log().sum().exp()


PIPELINES = (
    CameraClassifier,
    SpatialTransformer,
    SegNet,
    TiledDenoiser,
    FourierInpainter,
    ColourLookup,
    StyleGenerator,
    TextRecognizer,
)
