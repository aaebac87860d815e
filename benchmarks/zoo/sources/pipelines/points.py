"""Point clouds and geometry."""

import torch
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import convnet, mlp
from benchmarks.zoo.subject import BATCH, Input, Size, between

CLOUDS = Input("clouds", (BATCH, Size("points", 16, 64, 512), 3), between(-1, 1))
SWEEP = Input("sweep", (Size("points", 16, 500, 20000), 4), between(-1, 1))


class EdgeConv(nn.Module):
    inputs = (CLOUDS,)

    def __init__(self) -> None:
        super().__init__()
        self.edge, self.head = mlp(6, 16, 16), mlp(16, 16, 5)

    def forward(self, clouds: Tensor) -> Tensor:
        nearest = torch.cdist(clouds, clouds).topk(6, largest=False).indices
        neighbours = clouds[torch.arange(clouds.shape[0])[:, None, None], nearest]
        centres = clouds[:, :, None].expand_as(neighbours)
        return self.head(self.edge(torch.cat([centres, neighbours - centres], 3)).amax(2).amax(1))


class FarthestPoints(nn.Module):
    """The set abstraction of PointNet++."""

    inputs = (CLOUDS,)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.local = mlp(3, 16, 16)

    def forward(self, clouds: Tensor) -> Tensor:
        rows = torch.arange(clouds.size(0))
        chosen = torch.zeros(clouds.size(0), 8, dtype=torch.long)
        gaps, farthest = torch.full_like(clouds[:, :, 0], 1e10), torch.zeros_like(rows)
        for turn in range(8):
            chosen[:, turn] = farthest
            gaps = torch.min(gaps, (clouds - clouds[rows, farthest].unsqueeze(1)).pow(2).sum(2))
            farthest = gaps.argmax(1)
        offsets = clouds.unsqueeze(1) - clouds[rows.unsqueeze(1), chosen].unsqueeze(2)
        return (self.local(offsets) * (offsets.pow(2).sum(3, keepdim=True) < 0.3)).max(2)[0]


class VoxelMeans(nn.Module):
    inputs = (SWEEP,)

    def __init__(self) -> None:
        super().__init__()
        self.head = mlp(8, 16, 4)

    def forward(self, sweep: Tensor) -> Tensor:
        cells = ((sweep[:, :3] + 1) * 4).long()
        keys = cells[:, 0] * 64 + cells[:, 1] * 8 + cells[:, 2]
        voxels, voxel, counts = torch.unique(keys, return_inverse=True, return_counts=True)
        sums = sweep.new_zeros(voxels.shape[0], 4).scatter_add(0, voxel[:, None].expand(-1, 4), sweep)
        return self.head(torch.cat([sweep, (sums / counts[:, None])[voxel]], 1))


class BirdsEyeView(nn.Module):
    inputs = (SWEEP,)

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.body = mlp(4, 8, 8), convnet(8, 8, 4)

    def forward(self, sweep: Tensor) -> Tensor:
        sweep = sweep[sweep[:, 2].abs() < 0.9]
        cells = ((sweep[:, :2] + 1) * 8).long().clamp(0, 15)
        places = (cells[:, :1] * 16 + cells[:, 1:]).expand(-1, 8)
        canvas = torch.zeros(256, 8).scatter_reduce(0, places, self.embed(sweep), "amax")
        return self.body(canvas.T.reshape(1, 8, 16, 16))


class RadianceField(nn.Module):
    inputs = (Input("rays", (Size("rays", 1, 32, 1024), 6)),)

    def __init__(self) -> None:
        super().__init__()
        self.field = mlp(6, 32, 4)

    def forward(self, rays: Tensor) -> tuple[Tensor, Tensor]:
        places = rays[:, None, :3] + torch.linspace(0, 2, 12)[:, None] * rays[:, None, 3:]
        raw = self.field(torch.cat([places.sin(), places.cos()], 2))
        opacity = 1 - torch.exp(-raw[..., 3].sigmoid())
        light = torch.cat([torch.ones_like(opacity[:, :1]), 1 - opacity[:, :-1]], 1).log().cumsum(1).exp()
        weights = opacity * light
        return (weights[..., None] * raw[..., :3].sigmoid()).sum(1), (weights.cumsum(1) < 0.5).sum(1)


class PoseRegressor(nn.Module):
    inputs = (CLOUDS,)

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = mlp(3, 16, 16), nn.Linear(16, 6)

    def forward(self, clouds: Tensor) -> tuple[Tensor, Tensor]:
        first, second = self.head(self.embed(clouds).amax(1)).chunk(2, 1)
        frame = torch.stack([first, second, torch.cross(first, second, dim=1)], 1)
        frame = nn.functional.normalize(frame, dim=2)
        return torch.einsum("...ij,...nj->...ni", frame, clouds), torch.linalg.det(frame)


PIPELINES = (EdgeConv, FarthestPoints, VoxelMeans, BirdsEyeView, RadianceField, PoseRegressor)
