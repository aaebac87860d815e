"""What a command showed around a failure that TensorRT does not explain.

Once inputs are cut or renamed, a program fails for reasons of its own, with the same exit status or signal.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from oracles.landmarks import Landmark
from oracles.logs.signature import words
from oracles.logs.text import plain
from oracles.logs.tracebacks import Raised, last_exception
from oracles.observation import Observation

# Lines of TensorRT's logger differ from model to model, and the landmarks say how far they got.
FROM_TENSORRT = re.compile(r"\[(?:TRT|TensorRT|[VIW])\]|^&&&&")


@dataclass(frozen=True)
class Circumstances:
    raised: Raised | None
    last_line: str  # of those in the program's own words
    reached: tuple[Landmark, ...] | None

    @classmethod
    def of(cls, seen: Observation) -> "Circumstances":
        lines = reversed(seen.output.splitlines())
        last = next((line for line in lines if line.strip() and not FROM_TENSORRT.search(line)), "")
        return cls(last_exception(seen.output), plain(last[:1000]), seen.reached)

    def raised_alike(self, other: "Circumstances") -> bool:
        """The same exception from the same place, or none on both sides."""
        if self.raised is None or other.raised is None:
            return self.raised is other.raised
        return (self.raised.type, self.raised.frames) == (other.raised.type, other.raised.frames)

    def got_as_far(self, other: "Circumstances", names: Collection[str]) -> bool:
        if self.reached is not None and other.reached is not None and set(self.reached) != set(other.reached):
            return False
        return words(self.last_line, names) == words(other.last_line, names)
