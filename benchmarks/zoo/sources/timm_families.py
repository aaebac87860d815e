"""Every family of timm, as one of its small members without the repeats of its blocks."""

import re

import numpy as np
import timm
import torch

from benchmarks.zoo.subject import BATCH, Input, Size, Subject

MOST_PARAMETERS = 8_000_000
SOUNDS_SMALL = re.compile(r"atto|femto|pico|nano|tiny|mini|micro|xs|small|test|[bsmt]0|_0\d\d|18|26")
LOOKED_AT = 4


def architectures() -> list[str]:
    return timm.list_modules()


def make(architecture: str, random: np.random.Generator) -> Subject:
    members = map(str, random.permutation(timm.list_models(module=architecture)))
    likely = sorted(members, key=lambda name: not SOUNDS_SMALL.search(name))[:LOOKED_AT]
    with torch.device("meta"):
        counts = {name: sum(weight.numel() for weight in shortened(name).parameters()) for name in likely}
    name = min(counts, key=counts.__getitem__)
    if counts[name] > MOST_PARAMETERS:
        raise ValueError(f"{name} has {counts[name]:,} parameters")
    model = shortened(name)
    channels, *sides = model.pretrained_cfg["input_size"]
    if not model.pretrained_cfg.get("fixed_input_size"):
        least = max(model.pretrained_cfg.get("min_input_size", (64,))[-1], 64)
        sides = [Size(side, least, least + 32, least + 64) for side in ("height", "width")]
    return Subject(model, (Input("image", (BATCH, channels, *sides)),))


def shortened(name: str) -> torch.nn.Module:
    """A block that has the weights' shapes of the one before it maps a shape to itself, so it can go."""
    model = timm.create_model(name, num_classes=10)
    for stage in list(model.modules()):
        if isinstance(stage, torch.nn.Sequential):
            shapes = [[weight.shape for weight in block.parameters()] for block in stage]
            for place in range(2, len(stage)):
                if len(shapes[place]) > 2 and shapes[place] == shapes[place - 1]:
                    stage[place] = torch.nn.Identity()
    return model
