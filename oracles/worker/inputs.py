"""The one generator of input values. `oracles/inputs.py` describes what it is asked for."""

from typing import Any, Dict

import numpy


def generate(spec: Dict[str, Any], random: Any) -> Any:
    kind, shape, low, high = spec["kind"], spec["shape"], spec["low"], spec["high"]
    array: Any
    if spec["values"]:
        array = numpy.resize(spec["values"], shape)
    elif kind == "ramp":
        array = numpy.resize(numpy.arange(1, 18) / 17, shape)
    elif kind == "integers":
        array = random.integers(low, high, shape, endpoint=True)
    elif kind == "uniform":
        array = random.uniform(low, high, shape)
    elif kind == "normal":
        array = random.normal(low, high, shape)
    elif kind == "features":
        array = random.standard_normal(shape) + high * random.standard_normal(shape[-1:])
    elif kind == "padded" and shape:
        lengths = random.integers((shape[-1] + 1) // 2, shape[-1], [*shape[:-1], 1], endpoint=True)
        array = numpy.arange(shape[-1]) < lengths
    else:
        array = numpy.full(shape, high)
    array = numpy.asarray(array).astype(str if spec["dtype"] == "object" else spec["dtype"])
    return [array, array] if spec["container"] == "sequence" else array


def feed_of(inputs: Dict[str, Any]) -> Dict[str, Any]:
    """Each input is an array, or says how to generate one. Those with the same seed draw from one stream."""
    specs = {name: spec for name, spec in inputs.items() if isinstance(spec, dict)}
    streams = {spec["seed"]: numpy.random.default_rng(spec["seed"]) for spec in specs.values()}
    return {**inputs, **{name: generate(spec, streams[spec["seed"]]) for name, spec in specs.items()}}
