"""Tagging, pooling and matching of tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import encoder, mlp
from benchmarks.zoo.subject import BATCH, TOKENS, Input, indices, padding_mask, sorted_indices

WORDS = 300
IDS, MASK = Input("ids", (BATCH, TOKENS), indices(WORDS)), Input("mask", (BATCH, TOKENS), padding_mask)


class Reader(nn.Module):
    inputs: tuple[Input, ...] = (IDS,)

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Embedding(WORDS, 16), encoder(16))
        self.head = mlp(16, 16, 4)


class SpanAnswerer(Reader):
    inputs = (IDS, MASK)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.head(self.read(ids)).masked_fill(mask[..., None] == 0, -1e4).softmax(1)
        spans = (logits[:, :, None, 0] * logits[:, None, :, 1]).triu().tril(5)
        score, best = spans.flatten(1).max(1)
        return score, best // ids.shape[1], best % ids.shape[1]


class WordPooler(Reader):
    """Averages the pieces of each word."""

    inputs = (IDS, Input("words", (BATCH, TOKENS), sorted_indices(TOKENS)))

    def forward(self, ids: Tensor, words: Tensor) -> Tensor:
        pieces = self.read(ids)
        places = words[..., None].expand_as(pieces)
        total = torch.zeros_like(pieces).scatter_add(1, places, pieces)
        counts = torch.zeros_like(pieces).scatter_add(1, places, torch.ones_like(pieces))
        return self.head(total / counts.clamp(min=1))


class SparseRetriever(Reader):
    """A weight for each word of the vocabulary that the text holds."""

    inputs = (IDS, MASK)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        weights = torch.log1p(self.head(self.read(ids))[..., 0].relu()) * mask
        return torch.zeros(ids.shape[0], WORDS).scatter_reduce(1, ids, weights, "amax")


class PointerGenerator(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.vocabulary = nn.Linear(16, WORDS)

    def forward(self, ids: Tensor) -> Tensor:
        hidden = self.read(ids)
        attention = torch.einsum("...td,...d->...t", hidden, hidden[:, -1]).softmax(1)
        share = self.head(hidden[:, -1])[:, :1].sigmoid()
        return (share * self.vocabulary(hidden[:, -1]).softmax(1)).scatter_add(1, ids, (1 - share) * attention).log()


class TokenMerger(Reader):
    """Token merging, by matching the even tokens to the odd."""

    def forward(self, ids: Tensor) -> Tensor:
        hidden = self.read(ids)
        even, odd = hidden[:, ::2], hidden[:, 1::2]
        closeness, partner = (F.normalize(even, dim=2) @ F.normalize(odd, dim=2).transpose(1, 2)).max(2)
        order = closeness.argsort(1, descending=True)[..., None]
        merged, kept = order[:, :1], order[:, 1:]
        targets = partner[..., None].gather(1, merged).expand(-1, -1, 16)
        odd = odd.scatter_add(1, targets, even.gather(1, merged.expand(-1, -1, 16)))
        return self.head(torch.cat([even.gather(1, kept.expand(-1, -1, 16)), odd], 1).mean(1))


class MaskFiller(Reader):
    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.read(ids)[(ids % 4 == 0) | (torch.arange(ids.shape[1]) == 0)]
        return tuple(self.head(hidden).log_softmax(1).topk(2))


class BiaffineParser(Reader):
    inputs = (IDS, MASK)

    def __init__(self) -> None:
        super().__init__()
        self.arcs = nn.Parameter(torch.randn(16, 16) / 4)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.read(ids)
        scores = torch.einsum("bxi,ij,byj->bxy", hidden, self.arcs, hidden)
        is_barred = torch.eye(ids.shape[1]).bool() | ~mask.bool()[:, None]
        parents = scores.masked_fill(is_barred, -torch.inf).argmax(2)
        return parents, self.head(hidden.take_along_dim(parents[..., None], 1) * hidden)


class EarlyExit(nn.Module):
    inputs = (IDS,)
    is_scripted = True

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(WORDS, 16), nn.Linear(16, 3)
        self.first, self.second = mlp(16, 32, 16), mlp(16, 32, 16)

    def forward(self, ids: Tensor) -> Tensor:
        hidden = self.first(self.embed(ids))
        chances = self.head(hidden[:, 0]).softmax(1)
        if bool(chances.max(1)[0].min() < 0.38):
            chances = self.head((hidden + self.second(hidden)).mean(1)).softmax(1)
        return chances[chances[:, 0] > 0.3]


PIPELINES = (
    SpanAnswerer,
    WordPooler,
    SparseRetriever,
    PointerGenerator,
    TokenMerger,
    MaskFiller,
    BiaffineParser,
    EarlyExit,
)
