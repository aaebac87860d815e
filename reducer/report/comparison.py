"""What `--compare` found, as frozen data, in words, and as it stands in report.json."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from oracles.comparison import Difference, Tolerance
from oracles.sample import INPUTS_FILE
from oracles.targets.wrong_result import describe

PLOT_FILE = "error.svg"
LAYER_NORM = (
    "a LayerNorm that is spelled out overflows; export with opset 17 or later, "
    "which makes it one operator that TensorRT computes in FP32 from 8.6 on"
)


def inputs_file(model_file: str) -> str:
    """The values go with the model, also while that has another name."""
    return INPUTS_FILE if model_file == "model.onnx" else model_file.replace(".onnx", ".npz")


class Mark(NamedTuple):
    """The error of one tensor of the user's model."""

    place: int  # of its node, counting from 1
    node: str
    operator: str
    times: float  # the tolerance; infinite for NaN, Inf or another shape
    wrong: bool


@dataclass(frozen=True)
class Compared:
    tolerance: Tolerance
    result: Difference | None  # None where it fails before there are outputs, or the user's program compares
    original: Difference | None
    cure: str = ""  # completes "It is right ...", of the result and the user's model alike
    by_precision: bool = False  # that cure is FP32
    marks: tuple[Mark, ...] = ()
    hidden: bool = False  # the error went away when those tensors were made outputs
    forced: str = ""  # how the result's flags force the low precision, in words
    only_when_forced: bool = False  # the user's model was right as long as the builder chose
    by_rounding: bool = False  # which the model amplifies, in the reference too
    builds_up_beyond: Tolerance | None = None  # the user's model is beyond this, and no small part of it
    in_layer_norm: bool = False  # what needs FP32 is a LayerNorm that the model spells out

    @property
    def first_wrong(self) -> Mark | None:
        return next((mark for mark in self.marks if mark.wrong), None)

    @property
    def table(self) -> list[str]:
        """Expected against found, from the worst element on."""
        if self.result is None or not self.result.found:
            return []
        digits = self.result.digits
        rows = [
            f"{label:9}" + "".join(f"{number:>{digits + 7}.{digits}g}" for number in numbers)
            for label, numbers in (("expected", self.result.expected), ("found", self.result.found))
        ]
        return [f"{self.result.output} from {list(self.result.index)} on, within {self.tolerance}:", *rows]

    @property
    def cause(self) -> str:
        if not self.cure:
            return "no switch was found that cures both, so the original may have another cause"
        return f"the original and the reduced model are both right {self.cure}"

    @property
    def causes(self) -> list[str]:
        lines = [self.cause, *([LAYER_NORM] if self.in_layer_norm else [])]
        if self.builds_up_beyond:
            lines.append(
                f"rounding builds up along the model until it is beyond {self.builds_up_beyond}; "
                f"the result is a part that adds much to it, held to {self.tolerance}"
            )
        return lines

    def sections(self, plot: str) -> dict[str, list[str]]:
        """For the user alone, since they hold the names and values of their model."""
        yours = [describe(self.original)] if self.original else []
        if first := self.first_wrong:
            yours.append(f"of {len(self.marks)} tensors looked at, the first that is wrong comes from `{first.node}`")
        elif self.hidden:
            yours.append("the error goes away when inner tensors are made outputs, so it is likely in a fusion")
        if self.only_when_forced:
            yours.append(f"it was right as the builder chose, and wrong {self.forced}, which any build may choose")
        if self.marks:
            yours.append(f"the error along the model: {plot}")
        return {"Expected against found": self.table, "Cause": self.causes, "Your whole model": yours}

    def to_json(self) -> dict[str, Any]:
        return {
            **_tolerance(self.tolerance),
            "result": self.result and asdict(self.result),
            "original": self.original and asdict(self.original),
            "cure": self.cure or None,
            "builds_up_beyond": self.builds_up_beyond and _tolerance(self.builds_up_beyond),
            "forced": self.forced or None,
            "only_when_forced": self.only_when_forced,
            "advice": LAYER_NORM if self.in_layer_norm else None,
            "along_the_model": [mark._asdict() for mark in self.marks],
            "hidden_by_looking": self.hidden,
        }


def _tolerance(tolerance: Tolerance) -> dict[str, float]:
    return {"rtol": tolerance.rtol, "atol": tolerance.atol}
