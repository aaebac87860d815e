"""The reference says what a model computes: unoptimized onnxruntime on this machine. The runner hosts it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from oracles.inputs import Inputs
from reducer.graph.asking import Ask
from reducer.graph.case import Case

SMALL_GRAPH = 40  # nodes
# onnxruntime tells only in words that it lacks something.
LACKS_TYPE = re.compile(r"NOT_IMPLEMENTED|[Nn]umpy.type|data type '\w+' not understood|only subscript labels")
LACKS_OPERATOR = re.compile(r"implementation for (\w+)\(|(\w+)\(-?\d+\) is not a registered|No Op registered for (\w+)")
LACKS_OPSET = re.compile(r"ValidateOpsetForDomain|officially released|official released")
LACKS_IR = re.compile(r"max supported IR version: (\d+)")
NO_VERDICT = re.compile(r"allocate memory|bad_alloc|not (?:yet )?(?:supported|implemented)|unsupported", re.IGNORECASE)
PREAMBLE = re.compile(r"^.*?\[ONNXRuntimeError\] : \d+ : \w+ : (?:Non-zero status code returned while running )?")


class Ending(Enum):
    NOT_LOADED = auto()
    ERROR = auto()
    CRASH = auto()
    OUT_OF_TIME = auto()
    OUT_OF_MEMORY = auto()


class NoReference(Exception):
    """Why the reference does not run a model on some values."""

    def __init__(self, words: str, ending: Ending = Ending.ERROR) -> None:
        super().__init__(words)
        self.words, self.ending = words, ending

    @property
    def in_brief(self) -> str:
        return PREAMBLE.sub("", self.words)

    @property
    def is_costly(self) -> bool:
        return self.ending in (Ending.OUT_OF_TIME, Ending.OUT_OF_MEMORY)

    @property
    def is_lack(self) -> bool:
        """Whether onnxruntime lacks a kernel, an operator, the opset or the format. That says nothing of the model."""
        return any(pattern.search(self.words) for pattern in (LACKS_TYPE, LACKS_OPERATOR, LACKS_OPSET, LACKS_IR))

    @property
    def is_rejection(self) -> bool:
        """Whether onnxruntime found fault with the model, and not with itself or with what it was fed."""
        return "[ONNXRuntimeError]" in self.words and not self.is_lack and not NO_VERDICT.search(self.words)


class How(NamedTuple):
    seconds: float = 600
    memory: int | None = None  # bytes
    in_python: bool = False  # in onnx.reference, which is slow, but has what onnxruntime lacks


class Computed(NamedTuple):
    tensors: Mapping[str, Any]  # by `Ask.output`; a sequence is a list
    seconds: float  # of the processor's time, less the loading


class Usage(NamedTuple):
    """Of one run."""

    seconds: float  # of one processor's time; the least of several runs, unless one takes long
    memory: int | None  # bytes beyond those of the loaded model, where the system tells


class Glimpse(NamedTuple):
    """What a probe keeps of a tensor."""

    shape: list[int]
    values: list[Any] | None  # of a small one
    dtype: str = ""  # the first release's journals lack it


USUAL = How()
Probed = Mapping[str, Glimpse] | NoReference  # at one point, by output


class Reference(Protocol):
    def run(self, case: Case, inputs: Inputs, tensors: Sequence[Ask] | None = None, how: How = USUAL) -> Computed:
        """The tensors asked for, or else the case's outputs. Raises NoReference."""

    def run_each(
        self, case: Case, feeds: Sequence[Inputs], tensors: Sequence[Ask], how: How = USUAL
    ) -> Iterator[Computed | NoReference]:
        """One result for each set of inputs. The model is loaded once, and the time limit is for them all."""

    def usage(self, case: Case, inputs: Inputs, how: How = USUAL) -> Usage:
        """What a run takes, with constants folded as any deployment would. Raises NoReference."""

    def probe(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, Probed]:
        """Run it on plain values at these points of the first profile. The journal keeps the answer.

        Unless `thorough`, a max point that would take seconds is left out as costly.
        """
