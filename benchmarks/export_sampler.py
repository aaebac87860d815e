"""Export a decoder of GPT-2's size, with random weights, that ends by sampling a token. TensorRT has no Multinomial.

    python export_sampler.py FOLDER

It needs PyTorch. FOLDER gets model.onnx, of 650 MB, and inputs.npz, which has 4 prompts of 256 tokens.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

TOKENS, PLACES, WIDTH, HEADS, LAYERS = 50257, 1024, 768, 12, 12


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.expand = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = self.project(x).reshape(batch, length, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).reshape(batch, length, WIDTH))
        return x + self.expand(x)


class Sampler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(TOKENS, WIDTH), nn.Embedding(PLACES, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        x = self.blocks(self.tokens(ids) + self.places(torch.arange(ids.shape[1])))
        logits = nn.functional.linear(x[:, -1], self.tokens.weight)
        return torch.multinomial(logits.softmax(-1), 1), logits


def main(folder: Path) -> None:
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    ids = torch.randint(TOKENS, (4, 256))
    np.savez(folder / "inputs.npz", ids=ids.numpy())
    torch.onnx.export(
        Sampler().eval(),
        (ids,),
        folder / "model.onnx",
        input_names=["ids"],
        output_names=["token", "logits"],
        dynamic_axes={"ids": {0: "batch", 1: "length"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
