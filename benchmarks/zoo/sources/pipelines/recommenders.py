"""Ranking and retrieval."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.zoo.sources.pipelines.layers import encoder, mlp
from benchmarks.zoo.subject import BATCH, TOKENS, Input, Size, between, indices, sorted_indices

ITEMS = 6000
CLICKS = Size("clicks", 4, 20, 200)
HISTORY = Input("history", (BATCH, TOKENS), indices(ITEMS))


class WideAndDeep(nn.Module):
    inputs = (
        Input("clicks", (CLICKS,), indices(100)),
        Input("offsets", (BATCH,), sorted_indices(CLICKS)),
        Input("dense", (BATCH, 6)),
    )

    def __init__(self) -> None:
        super().__init__()
        self.wide, self.bags = nn.EmbeddingBag(100, 1, mode="sum"), nn.EmbeddingBag(100, 8, mode="sum")
        self.deep = mlp(14, 16, 1)

    def forward(self, clicks: Tensor, offsets: Tensor, dense: Tensor) -> Tensor:
        return (self.wide(clicks, offsets) + self.deep(torch.cat([self.bags(clicks, offsets), dense], 1))).sigmoid()


class TwoTowers(nn.Module):
    inputs = (HISTORY,)

    def __init__(self) -> None:
        super().__init__()
        self.bags, self.user, self.items = nn.EmbeddingBag(ITEMS, 8), mlp(8, 16, 8), nn.Embedding(ITEMS, 8)

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        scores = F.normalize(self.user(self.bags(history))) @ self.items.weight.T
        return tuple(scores.scatter(1, history, -1e9).topk(20))


class SessionRanker(nn.Module):
    inputs = (HISTORY,)

    def __init__(self) -> None:
        super().__init__()
        self.items, self.mix = nn.Embedding(ITEMS, 16, padding_idx=0), encoder(16)

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.mix(self.items(history))[:, -1] @ self.items.weight.T
        return scores, scores.argsort(1, descending=True)[:, :50]


class HashedFactors(nn.Module):
    inputs = (Input("fields", (BATCH, 5), indices(10**9)), Input("price", (BATCH, 1), between(0, 50)))

    def __init__(self) -> None:
        super().__init__()
        self.factors, self.deep = nn.Embedding(256, 8), mlp(15 + 1, 16, 1)

    def forward(self, fields: Tensor, price: Tensor) -> Tensor:
        crossed = torch.bitwise_xor(fields[:, :1] * 31, fields[:, 1:2])
        factors = self.factors(torch.bitwise_and(torch.cat([fields, crossed], 1), 255))
        rows, columns = torch.triu_indices(6, 6, 1)
        pairs = (factors @ factors.transpose(1, 2))[:, rows, columns]
        return self.deep(torch.cat([pairs, price.log1p()], 1)).sigmoid()


PIPELINES = (WideAndDeep, TwoTowers, SessionRanker, HashedFactors)
