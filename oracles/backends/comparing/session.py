"""onnxruntime's optimized session as the subject."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from threading import Event

from oracles.backends.backend import Recipe
from oracles.backends.comparing.subject import Produced, Subject, Switch, SwitchKind, comparing_recipe, run_task
from oracles.backends.onnxruntime import RuntimeBackend
from oracles.backends.provider_options import precision_of, with_files_beside
from oracles.flags import LOWER_PRECISIONS, Flag
from oracles.hosting.job import Job
from oracles.measure import measure
from oracles.request import Request
from oracles.sample import Sample
from oracles.worker.sessions import FELL_BACK

DISABLED = "disabled_optimizers"
# The log names only the group of these rules, though each has its own switch. With the operators that each needs.
RULE_GROUP = "RuleBasedTransformer"
RULES = {
    "EliminateIdentity": "Identity",
    "EliminateSlice": "Slice",
    "EliminateDropout": "Dropout",
    "UnsqueezeElimination": "Unsqueeze",
    "ExpandElimination": "Expand",
    "CastElimination": "Cast",
    "CastChainElimination": "Cast",
    "NoopElimination": "",
    "PreShapeNodeElimination": "Shape",
    "DivMulFusion": "Div Mul",
    "FuseReluClip": "Relu Clip",
    "GemmSumFusion": "Gemm Sum",
    "GemmTransposeFusion": "Gemm Transpose",
    "NotWhereFusion": "Not Where",
    "ConvAddFusion": "Conv Add",
    "ConvMulFusion": "Conv Mul",
    "ConvBNFusion": "Conv BatchNormalization",
    "Pad_Fusion": "Pad",
    "MatMul_BatchNormalization_Fusion": "MatMul BatchNormalization",
    "ClipQuantRewrite": "Clip QuantizeLinear",
    "ReluQuantRewrite": "Relu QuantizeLinear",
    "LabelEncoderFusion": "LabelEncoder",
}


def optimizers_among(applied: Iterable[str], operators: Collection[str]) -> list[str]:
    """The switches for the optimizers that the log named, the most particular first."""
    applied = list(applied)
    groups = [name for name in applied if RULE_GROUP in name]
    fitting = [rule for rule, needs in RULES.items() if groups and all(needed in operators for needed in needs.split())]
    fitting.sort(key=lambda rule: -len(RULES[rule].split()))
    return [*fitting, *(name for name in applied if name not in groups), *groups]


def without_optimizers(names: Collection[str], flags: Iterable[Flag]) -> Switch:
    """`flags` are the provider's options, which stay."""
    noun = "optimizer" if len(names) == 1 else "optimizers"
    listed = ", ".join(f"`{name}`" for name in names)
    switched = (*_provider_options(flags), Flag(DISABLED, tuple(names)))
    return Switch(SwitchKind.OPTIMIZERS, f"with the {noun} {listed} off", switched)


def _provider_options(flags: Iterable[Flag]) -> tuple[Flag, ...]:
    return tuple(flag for flag in flags if flag.name != DISABLED)


class SessionSubject(Subject[RuntimeBackend]):
    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        disabled = [name for flag in request.flags if flag.name == DISABLED for name in flag.values]
        options = self.backend.options(replace(request, flags=_provider_options(request.flags)))
        arguments = {
            "provider": self.backend.provider,
            "provider_options": options,
            "disabled": disabled,
            "verbose": request.verbose,
            "exclusive": self.backend.builds_with_tensorrt,
        }
        seen, outputs, _ = run_task(
            self.backend.pool, Job(".compare:optimized", arguments), request, sample, cancel, fresh
        )
        if outputs is not None and sample.expected is not None and FELL_BACK.partition("%")[0] in seen.output:
            is_right = measure(sample.expected, outputs, sample.tolerance).is_right
            if is_right:  # which says nothing of TensorRT
                return Produced(replace(seen, status=1))
        return Produced(seen, outputs)

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        lower = [flag for flag in flags if precision_of(flag) in LOWER_PRECISIONS]
        named = " and ".join(f"`{flag.name}`" for flag in lower)
        others = tuple(flag for flag in flags if flag not in lower)
        return [Switch(SwitchKind.FP32, f"in FP32, without {named}", others)] if lower else []

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        options, needs = with_files_beside(
            self.backend.options(replace(request, flags=_provider_options(request.flags)))
        )
        exclusive = self.backend.builds_with_tensorrt
        calls = ["open_session", "fail_on_fall_back"] if exclusive else ["open_session"]
        values = {"provider": self.backend.provider, "options": options, "exclusive": exclusive}
        return comparing_recipe(Recipe(needs=needs), "compare_session", request, *calls, **values)
