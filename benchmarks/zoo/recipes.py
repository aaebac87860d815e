"""The recipes that a seed stands for."""

import itertools
import random
from collections.abc import Iterator

from benchmarks.zoo.afterwards import STEPS
from benchmarks.zoo.case import Recipe
from benchmarks.zoo.sources import SOURCES

OPSETS = {"torchscript": (13, 14, 16, 17, 17, 18, 20), "dynamo": (18, 18, 20, 21, 22, 23), "skl2onnx": (15, 17, 21)}
DYNAMIC = ("nothing", "batch", "all", "all")


def recipes(seed: int, sources: list[str]) -> Iterator[Recipe]:
    """Without end. A source goes through all its architectures before it repeats one with another recipe."""
    chance = random.Random(seed)
    turns = {}
    for source in sources:
        names = sorted(SOURCES[source].load().architectures())
        turns[source] = itertools.cycle(chance.sample(names, len(names)))
    while True:
        (source,) = chance.choices(sources, [SOURCES[name].weight for name in sources])
        exporter = chance.choice(SOURCES[source].exporters)
        (afterwards,) = chance.choices(list(STEPS), [weight for weight, _ in STEPS.values()])
        opset, dynamic = chance.choice(OPSETS[exporter]), chance.choice(DYNAMIC)
        yield Recipe(source, next(turns[source]), exporter, opset, dynamic, afterwards, chance.randrange(2**31))
