"""Forecasting and tracking, over series of measurements."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import encoder, mlp
from benchmarks.zoo.subject import BATCH, Input, Size, between

STEPS = Size("steps", 16, 48, 96)
SERIES = Input("series", (BATCH, STEPS, 6))
WINDOW = Input("series", (BATCH, 48, 6))


class AutoCorrelation(nn.Module):
    """Autoformer's mixing of the lags that correlate best."""

    inputs = (SERIES,)

    def __init__(self) -> None:
        super().__init__()
        self.project, self.head = nn.Linear(6, 24), nn.Linear(8, 1)

    def forward(self, series: Tensor) -> Tensor:
        query, key, value = self.project(series).transpose(1, 2).chunk(3, 1)
        steps = value.shape[2]
        correlation = torch.fft.irfft(torch.fft.rfft(query) * torch.fft.rfft(key).conj(), steps).mean(1)
        weights, lags = correlation.topk(3)
        places = (torch.arange(steps) + lags[..., None]) % steps
        delayed = value[:, None].expand(-1, 3, -1, -1).gather(3, places[:, :, None].expand(-1, -1, 8, -1))
        return self.head((delayed * weights.softmax(1)[..., None, None]).sum(1).transpose(1, 2))


class SparseQueries(nn.Module):
    """Informer's attention, for the queries that stand out."""

    inputs = (SERIES,)

    def __init__(self) -> None:
        super().__init__()
        self.project, self.head = nn.Linear(6, 24), nn.Linear(8, 2)

    def forward(self, series: Tensor) -> Tensor:
        query, key, value = self.project(series).chunk(3, 2)
        scores = query @ key.transpose(1, 2)
        chosen = (scores.amax(2) - scores.mean(2)).topk(5).indices
        rows = torch.arange(series.shape[0])[:, None]
        context = value.cumsum(1)
        context[rows, chosen] = scores[rows, chosen].softmax(2) @ value
        return self.head(context)


class QuantileForecaster(nn.Module):
    inputs = (WINDOW,)

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.mix, self.head = nn.Linear(8, 16), encoder(16), nn.Linear(16, 9)

    def forward(self, series: Tensor) -> Tensor:
        series = series.transpose(1, 2)
        middle = series.sort(2).values[..., 24:25]
        spread = (series - middle).abs().mean(2, keepdim=True) + 1e-5
        patches = F.pad((series - middle) / spread, (0, 4), mode="replicate").unfold(2, 8, 4)
        hidden = self.mix(self.embed(patches).flatten(0, 1)).mean(1)
        return self.head(hidden).sort(1).values.unflatten(0, (-1, 6)) * spread + middle


class KalmanFilter(nn.Module):
    inputs = (Input("measurements", (Size("steps", 2, 8, 20), 2)),)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.motion = nn.Linear(2, 2)

    def forward(self, measurements: Tensor) -> Tensor:
        state, variance, track = torch.zeros(2), torch.ones(2), []
        for step in range(measurements.size(0)):
            state, variance = self.motion(state), variance + 0.1
            gain = variance / (variance + 0.5)
            state, variance = state + gain * (measurements[step] - state), (1 - gain) * variance
            track.append(state)
        return torch.stack(track)


class SurvivalCurve(nn.Module):
    inputs = (Input("patient", (BATCH, 10)), Input("days", (BATCH, Size("visits", 2, 5, 30)), between(0, 12)))

    def __init__(self) -> None:
        super().__init__()
        self.hazards = mlp(10, 16, 12)

    def forward(self, patient: Tensor, days: Tensor) -> tuple[Tensor, Tensor]:
        hazards = self.hazards(patient)
        alive = torch.cumprod(1 - hazards.sigmoid(), 1)
        return alive.gather(1, days.floor().long().clamp(max=11)), torch.logcumsumexp(hazards, 1)


class StateSpace(nn.Module):
    """S4's long convolution."""

    inputs = (WINDOW,)

    def __init__(self) -> None:
        super().__init__()
        self.decay, self.turn = nn.Parameter(torch.rand(6, 4, 1)), nn.Parameter(torch.randn(6, 4, 1))
        self.gate = nn.Conv1d(6, 12, 1)

    def forward(self, series: Tensor) -> Tensor:
        signal, time = series.transpose(1, 2), torch.arange(48)
        kernel = (torch.exp(-self.decay * time) * torch.cos(self.turn * time)).sum(1)
        mixed = torch.fft.irfft(torch.fft.rfft(signal, 96) * torch.fft.rfft(kernel, 96), 96)[..., :48]
        return F.glu(self.gate(F.gelu(mixed + signal)), 1)


class AnomalyScorer(nn.Module):
    inputs = (SERIES,)

    def __init__(self) -> None:
        super().__init__()
        self.read, self.rebuild = nn.LSTM(6, 10, batch_first=True), nn.Linear(10, 6)

    def forward(self, series: Tensor) -> tuple[Tensor, Tensor]:
        errors = (self.rebuild(self.read(series)[0]) - series).norm(dim=2)
        is_odd = errors > errors.mean(1, keepdim=True) + errors.std(1, keepdim=True)
        return is_odd.nonzero(), errors.masked_select(is_odd)


class TrackMatcher(nn.Module):
    inputs = (Input("tracks", (Size("tracks", 2, 10, 100), 8)), Input("found", (Size("found", 2, 12, 100), 8)))

    def __init__(self) -> None:
        super().__init__()
        self.embed = mlp(8, 16, 8)

    def forward(self, tracks: Tensor, found: Tensor) -> Tensor:
        scores = -torch.cdist(self.embed(tracks), self.embed(found))
        for _ in range(3):
            scores = scores - scores.logsumexp(1, keepdim=True)
            scores = scores - scores.logsumexp(0, keepdim=True)
        forth, back = scores.argmax(1), scores.argmax(0)
        mutual = torch.where(back[forth] == torch.arange(forth.shape[0]))[0]
        return torch.stack([mutual, forth[mutual]], 1)


PIPELINES = (
    AutoCorrelation,
    SparseQueries,
    QuantileForecaster,
    KalmanFilter,
    SurvivalCurve,
    StateSpace,
    AnomalyScorer,
    TrackMatcher,
)
