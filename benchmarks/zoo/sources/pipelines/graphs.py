"""Graph networks, mostly of PyTorch Geometric's layers."""

import torch
from torch import Tensor, nn
from torch_geometric import nn as geometric

from benchmarks.zoo.sources.pipelines.layers import mlp
from benchmarks.zoo.subject import Input, Size, indices, sorted_indices

NODES, EDGES = Size("nodes", 4, 50, 2000), Size("edges", 6, 200, 10000)
GRAPH = (Input("features", (NODES, 8)), Input("edge_index", (2, EDGES), indices(NODES)))


class TwoLayers(nn.Module):
    inputs = GRAPH

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, features: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(features, edge_index).relu(), edge_index).log_softmax(1)


class Gcn(TwoLayers):
    def __init__(self) -> None:
        super().__init__(geometric.GCNConv(8, 16), geometric.GCNConv(16, 4))


class GraphSage(TwoLayers):
    def __init__(self) -> None:
        super().__init__(geometric.SAGEConv(8, 16), geometric.SAGEConv(16, 4, aggr="max"))


class GraphTransformer(TwoLayers):
    def __init__(self) -> None:
        super().__init__(geometric.TransformerConv(8, 8, heads=2), geometric.TransformerConv(16, 4))


class MoleculeGin(nn.Module):
    inputs = (*GRAPH, Input("molecule", (NODES,), sorted_indices(4)))

    def __init__(self) -> None:
        super().__init__()
        self.layer, self.head = geometric.GINConv(mlp(8, 16, 16)), mlp(16, 16, 1)

    def forward(self, features: Tensor, edge_index: Tensor, molecule: Tensor) -> Tensor:
        return self.head(geometric.global_mean_pool(self.layer(features, edge_index), molecule, 4))


class MeshSimulator(nn.Module):
    inputs = GRAPH

    def __init__(self) -> None:
        super().__init__()
        self.message, self.update = mlp(17, 16, 8), mlp(16, 16, 3)

    def forward(self, features: Tensor, edge_index: Tensor) -> Tensor:
        senders, receivers = features[edge_index[0]], features[edge_index[1]]
        messages = self.message(torch.cat([senders, receivers, (senders - receivers).norm(dim=1, keepdim=True)], 1))
        arrived = torch.zeros_like(features).index_put((edge_index[1],), messages, accumulate=True)
        return self.update(torch.cat([features, arrived], 1))


PIPELINES = (Gcn, GraphSage, GraphTransformer, MoleculeGin, MeshSimulator)
