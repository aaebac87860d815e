"""Simulation, chemistry and control."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import mlp
from benchmarks.zoo.subject import BATCH, Input, Size, between, indices

ATOMS = Size("atoms", 4, 20, 100)
MOLECULE = (Input("elements", (ATOMS,), indices(10)), Input("positions", (ATOMS, 3)))


class FourierOperator(nn.Module):
    inputs = (Input("field", (BATCH, 2, Size("cells", 16, 64, 256))),)

    def __init__(self) -> None:
        super().__init__()
        self.lift, self.skip = nn.Conv1d(2, 6, 1), nn.Conv1d(6, 6, 1)
        self.modes = nn.Parameter(torch.randn(6, 6, 5) / 6)

    def forward(self, field: Tensor) -> Tensor:
        hidden = self.lift(field)
        low = torch.view_as_real(torch.fft.rfft(hidden))[:, :, :5]
        mixed = F.pad(torch.einsum("bimc,iom->bomc", low, self.modes), (0, 0, 0, hidden.shape[2] // 2 - 4))
        return F.gelu(torch.fft.irfft(torch.complex(mixed[..., 0], mixed[..., 1]), hidden.shape[2]) + self.skip(hidden))


class NeighbourPotential(nn.Module):
    """SchNet, with its search for neighbours."""

    inputs = MOLECULE

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.filters, self.energy = nn.Embedding(10, 8), mlp(6, 8, 8), mlp(8, 8, 1)

    def forward(self, elements: Tensor, positions: Tensor) -> Tensor:
        distances = (positions[:, None] - positions).square().sum(2).sqrt()
        centre, other = (distances < 1.5).nonzero().unbind(1)
        basis = torch.exp(-4 * (distances[centre, other][:, None] - torch.linspace(0, 1.5, 6)).square())
        hidden = self.embed(elements)
        messages = hidden[other] * self.filters(basis)
        hidden = hidden.scatter_add(0, centre[:, None].expand_as(messages), messages)
        return self.energy(F.softplus(hidden)).sum(0)


class SplineFlow(nn.Module):
    inputs = (Input("samples", (Size("samples", 1, 16, 512), 4), between(-1.5, 1.5)),)

    def __init__(self) -> None:
        super().__init__()
        self.knots = mlp(2, 16, 16)

    def forward(self, samples: Tensor) -> Tensor:
        given, moved = samples.chunk(2, 1)
        heights = F.pad(self.knots(given).unflatten(1, (2, 8)).softmax(2).cumsum(2), (1, 0)) * 2 - 1
        is_inside, result = moved.abs() < 1, moved.clone()
        place, rows = (moved[is_inside] + 1) * 4, heights[is_inside]
        below = place.floor().long().clamp(max=7)[:, None]
        result[is_inside] = torch.lerp(rows.gather(1, below)[:, 0], rows.gather(1, below + 1)[:, 0], place % 1)
        return torch.cat([result, given], 1)


class AdaptiveSolver(nn.Module):
    """Iterates to a fixed point."""

    inputs = (Input("load", (BATCH, 12)),)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.step = nn.Linear(12, 12)

    def forward(self, load: Tensor) -> Tensor:
        state, change, turn = torch.zeros_like(load), torch.ones(1), 0
        while turn < 12 and bool(change > 1e-2):
            following = torch.tanh(0.5 * self.step(state) + load)
            state, change, turn = following, (following - state).abs().max().reshape(1), turn + 1
        return state


class ArmKinematics(nn.Module):
    inputs = (Input("observation", (BATCH, 10)),)

    def __init__(self) -> None:
        super().__init__()
        self.policy = mlp(10, 16, 6)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        angles = torch.atan2(*self.policy(observation).chunk(2, 1)).cumsum(1)
        links = torch.stack([angles.cos(), angles.sin(), torch.zeros_like(angles)], 2)
        lever = links.flip(1).cumsum(1).flip(1)
        jacobian = torch.cross(torch.tensor([0.0, 0, 1]).expand_as(lever), lever, dim=2)[..., :2]
        return torch.remainder(angles, 2 * torch.pi), torch.det(jacobian.transpose(1, 2) @ jacobian)


class HashGrid(nn.Module):
    """The encoding of Instant NGP."""

    inputs = (Input("places", (Size("places", 4, 200, 4096), 3), between(0, 1)),)

    def __init__(self) -> None:
        super().__init__()
        self.table, self.head = nn.Embedding(1024, 4), mlp(8, 16, 4)

    def forward(self, places: Tensor) -> Tensor:
        features = []
        for cells in (8, 32):
            x, y, z = (places * cells).long().unbind(1)
            features.append(self.table((x ^ (y * 19349) ^ (z * 83492)) & 1023))
        return self.head(torch.cat(features, 1))


class MixtureDensity(nn.Module):
    inputs = (Input("context", (BATCH, 8)),)

    def __init__(self) -> None:
        super().__init__()
        self.body = mlp(8, 16, 15)

    def forward(self, context: Tensor) -> Tensor:
        logits, means, spreads = self.body(context).chunk(3, 1)
        chosen = torch.multinomial(logits.softmax(1), 4, replacement=True)
        return means.gather(1, chosen) + F.elu(spreads.gather(1, chosen)).add(1) * torch.randn_like(means[:, :4])


class SphericalWeather(nn.Module):
    inputs = (Input("state", (BATCH, 4, 16, 32)),)

    def __init__(self) -> None:
        super().__init__()
        self.mix, self.norm, self.out = nn.Conv2d(4, 8, 3), nn.RMSNorm(8), nn.Conv2d(8, 16, 1)

    def forward(self, state: Tensor) -> Tensor:
        padded = F.pad(F.pad(state, (1, 1, 0, 0), mode="circular"), (0, 0, 1, 1), mode="reflect")
        hidden = self.norm(self.mix(padded).movedim(1, 3)).movedim(3, 1)
        patches = self.out(F.lp_pool2d(F.silu(hidden), 2, 2)).flatten(2)
        return state + torch.expm1(0.1 * F.fold(patches, (16, 32), 2, stride=2))


PIPELINES = (
    FourierOperator,
    NeighbourPotential,
    SplineFlow,
    AdaptiveSolver,
    ArmKinematics,
    HashGrid,
    MixtureDensity,
    SphericalWeather,
)
