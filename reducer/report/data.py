"""Everything that is said of a result. Each form of the report is a pure function of this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from oracles.backends.backend import Recipe
from oracles.logs.signature import Signature
from oracles.profile import Profile
from oracles.request import builder_profiles
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.report.comparison import Compared
from reducer.report.fix import Fix

NOT_ANONYMOUS = "the run stopped before names and weights were replaced, so this model is not safe to share"
VERDICTS = {
    "builder": "a bug in the builder",
    "unsupported": "a limit of the builder",
    "model": "a fault of the model",
    "profile": "a mistake in the profile",
    "unknown": "not known",
}


class Moment(NamedTuple):
    seconds: float
    builds: int
    nodes: int


@dataclass(frozen=True)
class OnRelease:
    builder: str
    outcome: str  # of the result
    original: str = ""  # of the user's model, if that was built too
    public_original: str = ""  # the same for the post
    builds_original: bool = False

    def __str__(self) -> str:
        return f"{self.builder}: {self.outcome}" + (f"; your model: {self.original}" if self.original else "")


@dataclass(frozen=True)
class Blame:
    on: Literal["builder", "unsupported", "model", "profile", "unknown"] = "unknown"
    why: str = "the run stopped before that was examined"
    public: str = ""  # the same for the post, where `why` holds names of the user's

    @property
    def verdict(self) -> str:
        return VERDICTS[self.on]

    @property
    def verdict_with_advice(self) -> str:
        return f"{self.verdict}, worth posting" if self.on == "builder" else self.verdict


@dataclass(frozen=True)
class Passing:
    """The nearest model that builds."""

    edit: str
    command: str
    settings: Mapping[str, Any]  # its profile and flags, as in report.json
    model: bytes  # empty when it is too large to keep


@dataclass(frozen=True)
class OtherFailure:
    signature: Signature
    public: str  # what may be said of it in the post
    settings: Mapping[str, Any]
    model: bytes

    @property
    def example(self) -> str:
        return f"other-failures/{self.signature.id}.onnx" if self.model else ""


@dataclass(frozen=True)
class Explanation:
    blame: Blame = Blame()
    checks: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # in the user's names
    public_needs: tuple[str, ...] = ()  # the same in the result's
    passing: Passing | None = None
    others: tuple[OtherFailure, ...] = ()
    releases: tuple[OnRelease, ...] = ()
    picture: str = ""


@dataclass(frozen=True)
class Repro:
    """What the reader of the post gets, with the user kept out of it."""

    signature: Signature
    recipe: Recipe
    environment: Mapping[str, str]
    log: str = ""
    shown: str = ""  # what running repro.py showed
    missed: bool = False  # it did not show the failure
    of_own_program: bool = False


@dataclass(frozen=True)
class Listed:
    """One failure of the user's model."""

    signature: Signature
    operators: tuple[str, ...]
    nodes: tuple[str, ...]  # by the user's names
    folder: str  # of its report


@dataclass(frozen=True)
class Inventory:
    failures: tuple[Listed, ...]
    rest_builds: bool | None  # once those nodes are cut out; None when that is not known
    rest: str  # the same in words
    interrupted: bool = False


@dataclass(frozen=True)
class Report:
    """What is not known yet keeps its default, which claims nothing."""

    builder: str
    original_nodes: int
    case: Case
    signature: Signature
    reads_profile: bool = True  # else the builder is the user's program, which may use a profile of its own
    model: bytes = b""  # the confirmed file, if it holds its weights
    model_file: str = "model.onnx"
    size: int = 0
    shape_inputs: frozenset[str] | None = None  # as the builder found them
    reason: str = "the run has not finished"  # why it stopped; empty when minimal
    interrupted: bool = False
    confirmed: bool = False
    builds: int = 0
    seconds: float = 0.0
    building_seconds: float = 0.0
    progress: tuple[Moment, ...] = ()
    rate: tuple[int, int] | None = None
    keeps_io: bool = False  # every candidate had the model's own inputs and outputs
    explanation: Explanation = Explanation()
    kept: tuple[str, ...] = ()
    repro: Repro | None = None
    zipped: tuple[str, ...] = ()
    no_zip: str = NOT_ANONYMOUS
    inventory: Inventory | None = None
    fix: Fix | None = None
    compared: Compared | None = None

    @property
    def status(self) -> str:
        return "stopped" if self.reason else "minimal"

    @property
    def profiles(self) -> tuple[Profile, ...]:
        shape_inputs = self.case.shape_inputs if self.shape_inputs is None else self.shape_inputs
        return builder_profiles(self.case.profiles, self.case.inputs, shape_inputs)

    @property
    def headline(self) -> str:
        nodes = f"{self.original_nodes:,} nodes to {self.case.nodes:,}"
        work = "runs" if self.case.sample else "builds"
        return f"{nodes} ({self.size:,} bytes) in {self.builds} {work} and {self.seconds:.1f} s, {self.status}"

    @property
    def origins(self) -> dict[str, str]:
        """For each node of a confirmed result, the user's name for it."""
        nodes = [node for node in walk.all_nodes(self.case.model) if node.op_type != "Constant" and self.confirmed]
        provenance = self.case.provenance
        return {node.name or node.op_type: str(provenance.origin(node) or "(added by the reduction)") for node in nodes}

    @property
    def renamed(self) -> dict[str, dict[str, str]]:
        """The user's names for the inputs of a confirmed result, and for their dimensions."""
        provenance, inputs = self.case.provenance, walk.real_inputs(self.case.model.graph) if self.confirmed else []
        dims = [dim.dim_param for value in inputs for dim in walk.tensor_type(value.type).shape.dim]
        return {
            "inputs": {port.name: provenance.tensors[port.name] for port in inputs if port.name in provenance.tensors},
            "dimensions": {name: provenance.dimensions[name] for name in dims if name in provenance.dimensions},
        }

    @property
    def in_users_model(self) -> list[tuple[str, str]]:
        """(name in the result, name in the user's model) for nodes, inputs and dimensions."""
        others = [pair for names in self.renamed.values() for pair in names.items() if pair[0] != pair[1]]
        return [*self.origins.items(), *others]
