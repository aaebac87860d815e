"""Random instances of rules: a small model, its profile, and values within it."""

from typing import NamedTuple

import numpy as np
import onnx

from tests.reducer.rewrites.support import INFINITIES, draw, noise, parse, single

MAKERS = {}
FEEDS = 3


class Instance(NamedTuple):
    model: onnx.ModelProto
    profile: dict
    feeds: list
    reference: bool = False  # the original runs in onnx.reference
    needs_inputs: bool = False  # generated values would not be valid
    meant: onnx.ModelProto | None = None  # what runs in the place of a model that is invalid


def makes(*rules):
    """Registers a function of a random generator and a rule's name."""

    def register(maker):
        MAKERS.update(dict.fromkeys(rules, maker))
        return maker

    return register


def pick(rng, *options):
    return options[rng.integers(len(options))]


def maybe(rng, **options):
    """Some of these attributes, each with one of its values."""
    return {name: pick(rng, *values) for name, values in options.items() if rng.random() < 0.6}


def ints(rng, low, high, count=None):
    """Both ends are included."""
    return rng.integers(low, high + 1, count).tolist()


def floats(rng, *shape, dtype="float32", finite=True):
    """Noise of some scale, or few distinct values."""
    if rng.random() < 0.4:
        return draw(rng, *shape, dtype=dtype, specials=() if finite else INFINITIES)
    return (noise(rng, *shape) * pick(rng, 0.1, 1, 1, 5)).astype(dtype)


def some_float(rng):
    return pick(rng, "float32", "float32", "float16")


def some_shape(rng, least=1, most=4):
    """The size that is -1 varies."""
    shape = ints(rng, 1, 4, ints(rng, least, most))
    shape[rng.integers(len(shape))] = -1
    return shape


def sized(shape, n):
    return [n if size == -1 else size for size in shape]


def feeds_for(rng, feed, low, high):
    """`feed` makes the inputs for one size. In one instance of three, that is fixed."""
    sizes = [ints(rng, max(low, 1), high)] * FEEDS if rng.random() < 0.33 else [low, ints(rng, low, high), high]
    return [{name: np.asarray(array) for name, array in feed(n).items()} for n in sizes]


def profile_of(feeds):
    shapes = {name: [feed[name].shape for feed in feeds] for name in feeds[0]}
    ends = {name: [tuple(map(end, zip(*seen))) for end in (min, max)] for name, seen in shapes.items()}
    return {name: (low, shapes[name][1], high) for name, (low, high) in ends.items() if low != high}


def one_node(rng, operator, feed, constants=None, *, low=1, high=6, reference=False, needs_inputs=False, **details):
    feeds = feeds_for(rng, feed, low, high)
    model, profile = single(operator, feeds[-1], constants, **details), profile_of(feeds)
    for value in model.graph.input:
        for dim, least, most in zip(value.type.tensor_type.shape.dim, *profile.get(value.name, ((), (), ()))[::2]):
            if least != most:
                dim.Clear()
    return Instance(model, profile, feeds, reference, needs_inputs)


def graph(rng, text, feed, *, low=1, high=6, opset=17, stored=None, **details):
    """The text declares a dynamic size wherever `feed` uses its argument."""
    feeds = [{name: np.asarray(array) for name, array in feed(n).items()} for n in (low, ints(rng, low, high), high)]
    model = parse(text, opset)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in (stored or {}).items()
    )
    return Instance(model, profile_of(feeds), feeds, **details)
