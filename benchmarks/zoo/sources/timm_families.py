"""Every family of timm, as one of its small members without the repeats of its blocks."""

import re

import numpy as np
import timm
import torch

from benchmarks.zoo.subject import BATCH, Input, Size, Subject

MOST_PARAMETERS = 12_000_000
SOUNDS_SMALL = re.compile(r"atto|femto|pico|nano|tiny|mini|micro|xs|small|test|[bsmt]0|_0\d\d|18|26")
LOOKED_AT = 4


def architectures() -> list[str]:
    return timm.list_modules()


def make(architecture: str, random: np.random.Generator) -> Subject:
    members = map(str, random.permutation(timm.list_models(module=architecture)))
    likely = sorted(members, key=lambda name: not SOUNDS_SMALL.search(name))[:LOOKED_AT]
    name = min(likely, key=parameters)
    narrower = {}
    with torch.device("meta"):
        width = getattr(shortened(name), "embed_dim", None)
    if isinstance(width, int) and parameters(name) > MOST_PARAMETERS:
        narrower["embed_dim"] = width // 4
    if (count := parameters(name, **narrower)) > MOST_PARAMETERS:
        raise ValueError(f"{name} has {count:,} parameters")
    model = shortened(name, **narrower)
    channels, *sides = model.pretrained_cfg["input_size"]
    if not model.pretrained_cfg.get("fixed_input_size"):
        least = max(model.pretrained_cfg.get("min_input_size", (64,))[-1], 64)
        sides = [Size(side, least, least + 32, least + 64) for side in ("height", "width")]
    return Subject(model, (Input("image", (BATCH, channels, *sides)),))


def parameters(name: str, **settings: int) -> int:
    with torch.device("meta"):
        return sum(weight.numel() for weight in shortened(name, **settings).parameters())


def shortened(name: str, **settings: int) -> torch.nn.Module:
    """A block that has the weights' shapes of the one before it maps a shape to itself, so it can go."""
    model = timm.create_model(name, num_classes=10, **settings)
    for path, stage in list(model.named_modules()):
        if isinstance(stage, torch.nn.Sequential) or (isinstance(stage, torch.nn.ModuleList) and path == "blocks"):
            shapes = [[weight.shape for weight in block.parameters()] for block in stage]
            for place in reversed(range(2, len(stage))):
                if len(shapes[place]) > 2 and shapes[place] == shapes[place - 1]:
                    del stage[place]
    return model
