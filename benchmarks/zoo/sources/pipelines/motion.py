"""Flow, depth and video."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import HEIGHT, WIDTH, convnet, mlp
from benchmarks.zoo.subject import BATCH, Input, Size, between

PAIR = (Input("first", (BATCH, 3, HEIGHT, WIDTH)), Input("second", (BATCH, 3, HEIGHT, WIDTH)))
CLIP = Input("clip", (BATCH, 3, Size("frames", 4, 8, 16), 32, 32))


def pixel_grid(like: Tensor) -> Tensor:
    """[rows, columns, 2], from -1 to 1."""
    rows, columns = (torch.arange(size) * 2 / (size - 1) - 1 for size in like.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2)


class ConvexFlow(nn.Module):
    """RAFT's correlation, and its upsampling."""

    inputs = PAIR

    def __init__(self) -> None:
        super().__init__()
        self.body, self.mask = convnet(3, 8, 8, 8), nn.Conv2d(8, 36, 1)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        a, b = self.body(first), self.body(second)
        batch, _, height, width = a.shape
        grid = pixel_grid(a).flatten(0, 1)
        flow = (a.flatten(2).transpose(1, 2) @ b.flatten(2)).softmax(2) @ grid - grid
        around = F.unfold(flow.transpose(1, 2).reshape(batch, 2, height, width), 3, padding=1)
        weights = self.mask(a).view(batch, 1, 9, 4, height, width).softmax(2)
        return F.pixel_shuffle((weights * around.view(batch, 2, 9, 1, height, width)).sum(2).flatten(1, 2), 2)


class StereoVolume(nn.Module):
    inputs = PAIR

    def __init__(self) -> None:
        super().__init__()
        self.body, self.smooth = convnet(3, 8, 4), nn.Conv3d(4, 1, 3, padding=1)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        left, right = self.body(first), self.body(second)
        volume = left.new_zeros(left.shape[0], 4, 4, left.shape[2], left.shape[3])
        volume[:, :, 0] = left - right
        for shift in range(1, 4):
            volume[:, :, shift, :, shift:] = left[..., shift:] - right[..., :-shift]
        costs = F.interpolate(self.smooth(volume), scale_factor=2.0, mode="trilinear")[:, 0]
        return (costs.softmax(1) * torch.arange(8).view(8, 1, 1)).sum(1)


class FrameInterpolator(nn.Module):
    inputs = PAIR

    def __init__(self) -> None:
        super().__init__()
        self.body, self.flow = convnet(6, 8, 8), nn.Conv2d(8, 3, 3, padding=1)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        coarse = self.flow(self.body(torch.cat([first, second], 1)))
        flow, blend = F.interpolate(coarse, first.shape[2:], mode="bicubic").split([2, 1], 1)
        shift, grid = 0.1 * flow.permute(0, 2, 3, 1), pixel_grid(first)
        before = F.grid_sample(first, grid - shift, "bicubic", "reflection", True)
        return torch.lerp(before, F.grid_sample(second, grid + shift, "bilinear", "border", True), blend.sigmoid())


class ForwardSplat(nn.Module):
    """Moves each pixel sideways by its disparity, for another view."""

    inputs = PAIR[:1]

    def __init__(self) -> None:
        super().__init__()
        self.disparity = nn.Conv2d(3, 1, 3, padding=1)

    def forward(self, first: Tensor) -> Tensor:
        width = first.shape[3]
        columns = (torch.arange(width) + 3 * self.disparity(first)).long().clamp(min=0) % width
        total = torch.zeros_like(first).scatter_add(3, columns.expand_as(first), first)
        counts = torch.zeros_like(first[:, :1]).scatter_add(3, columns, torch.ones_like(first[:, :1]))
        return total / counts.clamp(min=1)


class TemporalShift(nn.Module):
    inputs = (CLIP,)

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.block = nn.Conv3d(3, 8, (1, 3, 3), (1, 2, 2)), nn.Conv3d(8, 8, (1, 3, 3))
        self.head = nn.Linear(8 * 3 * 4, 5)

    def forward(self, clip: Tensor) -> Tensor:
        back, forth, still = self.stem(clip).relu().split([2, 2, 4], 1)
        hidden = self.block(torch.cat([back.roll(-1, 2), forth.roll(1, 2), still], 1))
        pooled = F.max_pool3d(hidden, (1, 3, 3), (1, 6, 6), dilation=(1, 2, 2))
        return self.head(torch.cat([pooled.mean(2), pooled.amax(2), pooled[:, :, -1]], 1).flatten(1))


class VolumeRegistration(nn.Module):
    """VoxelMorph."""

    inputs = (Input("moving", (BATCH, 1, 12, 16, 16)), Input("fixed", (BATCH, 1, 12, 16, 16)))

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv3d(2, 4, 3, 2, 1), nn.InstanceNorm3d(4), nn.ConvTranspose3d(4, 3, 2, 2))
        self.register_buffer("grid", F.affine_grid(torch.eye(3, 4)[None], [1, 1, 12, 16, 16], True))

    def forward(self, moving: Tensor, fixed: Tensor) -> Tensor:
        field = self.body(torch.cat([moving, fixed], 1)).permute(0, 2, 3, 4, 1)
        return F.grid_sample(moving, self.grid + 0.1 * field, align_corners=True)


class SiameseTracker(nn.Module):
    inputs = (Input("template", (1, 3, 16, 16)), Input("search", (1, 3, HEIGHT, WIDTH)))

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 8), nn.Conv2d(8, 3, 1)

    def forward(self, template: Tensor, search: Tensor) -> Tensor:
        maps = self.head(F.conv2d(self.body(search), self.body(template).transpose(0, 1), groups=8))[0]
        best, width = maps[0].flatten().argmax(), maps.shape[2]
        sizes = maps[1:].flatten(1).index_select(1, best[None])[:, 0]
        return torch.cat([torch.stack([best % width, best // width]).float(), sizes])


class DeformableAttention(nn.Module):
    inputs = (PAIR[0], Input("anchors", (BATCH, 10, 2), between(-1, 1)))

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = convnet(3, 8), convnet(8, 8)
        self.query, self.norm = mlp(2, 16, 24), nn.LayerNorm(8)

    def forward(self, first: Tensor, anchors: Tensor) -> Tensor:
        offsets, weights = self.query(anchors).split([16, 8], 2)
        places = anchors[:, :, None, None] + offsets.unflatten(2, (2, 4, 2))
        fine = self.fine(first)
        levels = enumerate((fine, self.coarse(fine)))
        samples = torch.cat([F.grid_sample(level, places[:, :, at], align_corners=False) for at, level in levels], 3)
        return self.norm(torch.einsum("bcqp,bqp->bqc", samples, weights.softmax(2)))


PIPELINES = (
    ConvexFlow,
    StereoVolume,
    FrameInterpolator,
    ForwardSplat,
    TemporalShift,
    VolumeRegistration,
    SiameseTracker,
    DeformableAttention,
)
