"""Sampling, decoding and routing."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import encoder, mlp
from benchmarks.zoo.subject import BATCH, TOKENS, Input, indices

WORDS = 5000
IDS = Input("ids", (BATCH, TOKENS), indices(WORDS))


class NextWord(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.mix, self.head = nn.Embedding(WORDS, 16), encoder(16), nn.Linear(16, WORDS)

    def logits(self, ids: Tensor) -> Tensor:
        return 4 * self.head(self.mix(self.embed(ids))[:, -1])


class NucleusSampler(NextWord):
    inputs = (IDS,)

    def forward(self, ids: Tensor) -> Tensor:
        chances, words = self.logits(ids).softmax(1).sort(descending=True)
        chances = chances.masked_fill(chances.cumsum(1) - chances > 0.9, 0)
        return words.gather(1, torch.multinomial(chances / chances.sum(1, keepdim=True), 1))


class PenaltySampler(NextWord):
    inputs = (IDS,)

    def forward(self, ids: Tensor) -> Tensor:
        logits = self.logits(ids)
        counts = torch.zeros_like(logits).scatter_add(1, ids, torch.ones_like(ids, dtype=logits.dtype))
        logits = (logits - 0.5 * counts) / 0.8
        logits = logits.masked_fill(logits < logits.topk(40).values[:, -1:], float("-inf"))
        return torch.multinomial(logits.softmax(1), 1)


class BeamStep(NextWord):
    inputs = (Input("ids", (3, TOKENS), indices(WORDS)), Input("scores", (3,)))

    def forward(self, ids: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        totals = self.logits(ids).log_softmax(1) + scores[:, None]
        totals[:, ids[0].unique()] -= 1.5
        best, places = totals.flatten().topk(3)
        return torch.cat([ids[places // WORDS], (places % WORDS)[:, None]], 1), best


class GreedyTranslator(nn.Module):
    inputs = (Input("ids", (BATCH, TOKENS), indices(30)),)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.step, self.head = nn.Embedding(30, 16), nn.Linear(32, 16), nn.Linear(16, 30)

    def forward(self, ids: Tensor) -> Tensor:
        memory = self.embed(ids)
        state, word = memory.mean(1), ids[:, 0]
        words: list[Tensor] = []
        for _ in range(ids.size(1)):
            attention = torch.bmm(memory, state.unsqueeze(2)).softmax(1)
            state = self.step(torch.cat([self.embed(word), (attention * memory).sum(1)], 1)).tanh()
            word = self.head(state).argmax(1)
            words.append(word)
        return torch.stack(words, 1)


class CrfTagger(nn.Module):
    inputs = (Input("ids", (BATCH, TOKENS), indices(50)),)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.emit, self.moves = nn.Embedding(50, 16), mlp(16, 16, 5), nn.Parameter(torch.randn(5, 5))

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        emissions = self.emit(self.embed(ids))
        score, origins = emissions[:, 0], torch.zeros_like(emissions, dtype=torch.long)
        for place in range(1, ids.size(1)):
            best, origin = (score.unsqueeze(2) + self.moves).max(1)
            score = best + emissions[:, place]
            origins[:, place] = origin
        return score, origins


class RoutedExperts(nn.Module):
    inputs = (Input("hidden", (BATCH, TOKENS, 16)),)

    def __init__(self) -> None:
        super().__init__()
        self.router, self.experts = nn.Linear(16, 3), nn.ModuleList(mlp(16, 32, 16) for _ in range(3))

    def forward(self, hidden: Tensor) -> Tensor:
        tokens = hidden.flatten(0, 1)
        weights, chosen = self.router(tokens).softmax(1).topk(2)
        mixed = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            mixed[rows] += expert(tokens[rows]) * weights[rows, ranks, None]
        return hidden + mixed.view_as(hidden)


class DiffusionSampler(nn.Module):
    inputs = (Input("condition", (BATCH, 8)),)

    def __init__(self) -> None:
        super().__init__()
        self.denoise = mlp(8 + 12, 32, 12)

    def forward(self, condition: Tensor) -> Tensor:
        sample = torch.randn(condition.shape[0], 12)
        for level in (0.6, 0.3, 0.1):
            clean = sample - level * self.denoise(torch.cat([condition, sample], 1))
            limit = clean.abs().sort(1).values[:, -2:-1].clamp(min=1)
            sample = clean.clamp(-limit, limit) / limit + level * torch.randn_like(sample)
        return sample


class GamePolicy(nn.Module):
    inputs = (Input("observation", (BATCH, 10)), Input("previous", (BATCH,), indices(6)))

    def __init__(self) -> None:
        super().__init__()
        self.body = mlp(10 + 6, 32, 6 + 2)

    def forward(self, observation: Tensor, previous: Tensor) -> tuple[Tensor, ...]:
        logits, rest = self.body(torch.cat([observation, F.one_hot(previous, 6).float()], 1)).split([6, 2], 1)
        return torch.multinomial(logits.softmax(1), 1), torch.bernoulli(rest[:, 0].sigmoid()), rest[:, 1]


PIPELINES = (
    NucleusSampler,
    PenaltySampler,
    BeamStep,
    GreedyTranslator,
    CrfTagger,
    RoutedExperts,
    DiffusionSampler,
    GamePolicy,
)
