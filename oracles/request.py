"""What a backend is asked to build. Plain data, so that it can cross a pipe or a network."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oracles.flags import Flag
from oracles.landmarks import Landmark
from oracles.profile import Profile, Range

if TYPE_CHECKING:  # numpy is slow to import, and hosts are started before that
    from oracles.sample import Sample

TACTICS_FILE = "timing.cache"


@dataclass(frozen=True)
class Port:
    """An input or output of the model."""

    name: str
    dtype: str  # as numpy spells it; empty when unknown
    dims: tuple[int, ...] = ()  # -1 where dynamic
    container: str = ""  # "sequence" or "optional"

    def shape_values(self, profile: Profile) -> Range:
        """Its values as a shape tensor: those of the profile, or ones where no integers are known."""
        if self.name in profile.values and self.dtype.startswith("int"):
            return profile.values[self.name]
        ones = (1,) * max(1, math.prod(self.dims))
        return Range(ones, ones, ones)


@dataclass(frozen=True)
class Weights:
    """Files of external data, by their paths inside one local folder."""

    folder: str = ""
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shortcuts:
    """Ways to make a build cheaper. A build that takes one never shows that the model builds."""

    stop_at: tuple[Landmark, ...] = ()  # end the build at the first of these that it reaches
    lowest_level: bool = False  # optimization level 0
    timing_cache: bool = False  # share one with the other builds of this worker
    after_calibration: bool = False  # `stop_at` holds only once the build has calibrated

    @property
    def alter_the_build(self) -> bool:
        return self.lowest_level or self.timing_cache

    def __bool__(self) -> bool:
        return bool(self.stop_at) or self.alter_the_build


@dataclass(frozen=True)
class Request:
    model: bytes
    weights: Weights = Weights()
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    profiles: tuple[Profile, ...] = (Profile(),)
    shape_inputs: frozenset[str] = frozenset()  # inputs whose values decide a size
    flags: tuple[Flag, ...] = ()
    timeout: float | None = None
    original: bool = False  # the user's own model, to be built just as they asked
    describe: bool = False  # only report the type of each tensor that the builder parsed
    verbose: bool = False
    measure: bool = False  # let the log tell the engine's memory and, if it is run, its time
    keep_engine: bool = False  # a later request for the same build, with other values, may run this engine again
    build_only: bool = False  # a tool that would go on to run the engine need not
    shortcuts: Shortcuts = Shortcuts()
    sample: "Sample | None" = None  # run it on these values, and compare its outputs
    tactics: bytes | None = None  # with a sample: the timing cache to build with, which may be empty
    engine: bytes = b""  # with a sample: a plan to run, in place of a build

    @property
    def builder_profiles(self) -> tuple[Profile, ...]:
        return builder_profiles(self.profiles, self.inputs, self.shape_inputs)


def builder_profiles(
    profiles: tuple[Profile, ...], inputs: tuple[Port, ...], shape_inputs: Collection[str]
) -> tuple[Profile, ...]:
    """The profiles as a builder takes them: with values for every shape-tensor input, and for no other."""
    sizing = [port for port in inputs if port.name in shape_inputs]
    values = ({port.name: port.shape_values(profile) for port in sizing} for profile in profiles)
    return tuple(map(Profile, (profile.shapes for profile in profiles), values))
