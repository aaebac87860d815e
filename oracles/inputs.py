"""Input values that are described here, and generated where the model runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from oracles.profile import Profile
from oracles.request import Port
from oracles.sample import Array, Arrays
from oracles.worker.inputs import feed_of

Distribution = Literal[
    "constant",  # `high` throughout
    "ramp",  # up to 1, again and again
    "integers",  # from `low` to `high`
    "uniform",  # between them
    "normal",  # of mean `low` and spread `high`
    "features",  # noise with an offset for each feature, of spread `high`; it reaches branches that noise does not
    "padded",  # each row has ones, and then zeros
]


@dataclass(frozen=True)
class InputSpec:
    dtype: str
    shape: tuple[int, ...]
    kind: Distribution = "constant"
    low: float = 0
    high: float = 1
    values: tuple[float, ...] = ()  # if there are any, they are used in place of the distribution
    container: str = ""
    seed: int = 0


Inputs = Mapping[str, Array | InputSpec]


def for_the_worker(inputs: Inputs) -> dict[str, Any]:
    return {name: asdict(given) if isinstance(given, InputSpec) else given for name, given in inputs.items()}


def generated(inputs: Inputs) -> Arrays:
    """In this process, where no memory limit holds."""
    return feed_of(for_the_worker(inputs))


def plain_inputs(ports: Sequence[Port], profile: Profile, point: str) -> dict[str, InputSpec]:
    """A ramp for floats, and ones for integers. Conditions differ by point, so that both branches run."""
    specs = {}
    for port in ports:
        shape = getattr(profile.shapes[port.name], point) if port.name in profile.shapes else tuple(map(abs, port.dims))
        values = getattr(profile.values[port.name], point) if port.name in profile.values else ()
        specs[port.name] = InputSpec(
            port.dtype,
            shape,
            "ramp" if "float" in port.dtype else "constant",
            high=0 if port.dtype == "bool" and point == "opt" else 1,
            values=values if len(values) == math.prod(shape) else (),
            container=port.container,
        )
    return specs
