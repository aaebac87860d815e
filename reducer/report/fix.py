"""What `--fix` found, as frozen data, and its form in report.json."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from oracles.logs.signature import Signature
from reducer.report.cost import Cost

GIVEN = "given"  # among a check's points: the user's own values
ONLY = "only"  # ... and the one shape that the inputs can have


@dataclass(frozen=True)
class Change:
    """One rule, at all the sites where it was needed."""

    rule: str
    does: str  # completes "The fix ..."
    guarantee: str
    nodes: tuple[str, ...]  # in the user's own names
    operators: tuple[str, ...]
    added_nodes: int
    cost: str = ""
    advice: str = ""  # what to change in the exporting code


@dataclass(frozen=True)
class LeftOut:
    """A point of the profile at which nothing was compared."""

    point: str
    why: str
    original_fails: bool = False


@dataclass(frozen=True)
class Equivalence:
    verdict: str  # "same", "differs" or "unchecked"
    why: str = ""  # unless it is the same
    runs: int = 0
    tensors: int = 0
    largest_difference: float = 0.0  # as a share of the tensor's magnitude
    tolerance: float = 0.0
    points: tuple[str, ...] = ()
    runtimes: tuple[str, ...] = ()
    forced_ifs: int = 0  # that were driven through both branches
    pieces: int = 0  # rewrites that were also compared alone
    local_runs: int = 0  # of those
    drifted_runs: int = 0  # in which rounding grew past the tolerance, and which agreed from equal values
    left_out: tuple[LeftOut, ...] = ()
    only_inside: bool = False  # it differs by right roundings that grow in inner tensors, and every output agrees

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Equivalence":
        lists = {name: tuple(record[name]) for name in ("points", "runtimes")}
        return cls(**{**record, **lists, "left_out": tuple(LeftOut(**one) for one in record["left_out"])})


@dataclass(frozen=True)
class Blocker:
    signature: Signature
    nodes: tuple[str, ...]
    operators: tuple[str, ...]
    after: tuple[Change, ...] = ()  # which got past the failures before it


@dataclass(frozen=True)
class Tried:
    rules: tuple[str, ...]  # the chain
    sites: int  # of its last rule
    outcome: str
    differs: bool = False  # it cured the failure, but does not compute the same
    skipped: tuple[str, ...] = ()  # nodes of the same operators that its last rule declined


@dataclass(frozen=True)
class Decline:
    """A rule left a node alone."""

    rule: str
    node: str  # the user's name for it
    reason: str


@dataclass(frozen=True)
class WayOut:
    """Something else with which the whole model built."""

    kind: str  # "flag", "layers", "release" or "concession"
    how: str  # completes "It builds ..."
    allow: tuple[str, ...] = ()  # the concessions that it needs


@dataclass(frozen=True)
class PartSummary:
    model: str  # its file, in the split's folder
    runs_in: str  # "tensorrt" or "onnxruntime"
    nodes: int
    share: float  # of the arithmetic
    command: tuple[str, ...] = ()  # that builds it, in that folder
    bytes: int | None = None  # the engine's memory at max, if the builder tells


@dataclass(frozen=True)
class Reason:
    """Why some nodes run outside TensorRT, or why a cut goes between them."""

    kind: str  # a failure is why they are "outside", or "apart"; others are "tied" to those, or "cheaper" there
    nodes: tuple[str, ...]  # in the user's own names
    operators: tuple[str, ...]
    failure: str = ""
    share: float = 0.0  # of the arithmetic that is outside for this reason
    inner: tuple[str, ...] = ()  # the nodes at fault, if they are in the bodies of these


@dataclass(frozen=True)
class Split:
    """The model in parts."""

    folder: str  # in the output folder
    is_checked: bool  # it was compared with the user's model, and nothing was seen to be wrong
    parts: tuple[PartSummary, ...]
    share: float  # of the arithmetic, in TensorRT
    crossing_bytes: int  # at opt
    crossing_tensors: int
    reasons: tuple[Reason, ...]
    check: Equivalence  # of the parts with the whole model, after `changes`
    changes: tuple[Change, ...] = ()
    changes_check: Equivalence | None = None  # of that with the user's model
    unquantized: tuple[str, ...] = ()  # products that a cut parts from a DequantizeLinear
    measured: tuple[str, ...] = ()  # tensors whose ranges in a profile were seen, and not proved
    provider_option: str = ""  # with which onnxruntime's TensorRT provider leaves out the same nodes
    guessed: tuple[str, ...] = ()  # nodes whose arithmetic is not known, so that the shares are rough
    share_if_capped: float | None = None  # if a cap on the sizes that depend on data would raise `share` much
    has_settings: bool = True  # else the builder's own are not known, and run.py and the commands have none
    comparison: str = ""  # what running the parts in a row showed, with TensorRT's as engines
    engine_points: tuple[str, ...] = ()
    engine_left_out: tuple[LeftOut, ...] = ()
    no_engine: str = ""  # why that was not done
    retried: tuple[str, ...] = ()  # as for a Fix


@dataclass(frozen=True)
class Fix:
    """`status` is "fixed"; "unchecked" for a model that builds but could not be compared; or "none".

    With a split that is allowed, and no fixed model, it is "split".
    """

    status: str = "none"
    model: str = ""  # its path in the output folder
    changes: tuple[Change, ...] = ()
    check: Equivalence | None = None
    profile: tuple[str, ...] = ()  # the shape flags to build it with, if they are not the user's
    opset: int | None = None  # if it had to be raised
    engine_ran: bool | None = False  # None where the builder is the user's own code
    comparison: str = ""  # what running the saved file showed, where it could be run
    not_compared: str = ""  # why that was not done, though engines can be run here
    no_engine: str = ""  # or why none can
    engine_points: tuple[str, ...] = ()  # at which it was run, and was right
    engine_left_out: tuple[LeftOut, ...] = ()
    retried: tuple[str, ...] = ()  # how builds of the saved file failed, that passed when they were tried again
    cost: Cost | None = None
    of_wrong_result: bool = False  # it cures a wrong result, and not a failure to build
    flags: tuple[str, ...] = ()  # to build it with, if they are not the user's
    blocker: Blocker | None = None
    blockers: tuple[Blocker, ...] = ()  # every failure that was found in `partial`, or else in the user's model
    more_blockers: str = ""  # why there may be further ones
    partial: str = ""  # the path of the model with the rewrites that got past a failure
    partial_changes: tuple[Change, ...] = ()
    split: Split | None = None
    no_split: str = ""  # why there is none, if one was looked for
    tried: tuple[Tried, ...] = ()
    declined: tuple[Decline, ...] = ()
    faults: tuple[str, ...] = ()  # of our own rules, each of which cost a rewrite
    other_ways: tuple[WayOut, ...] = ()
    stopped: str = ""  # why the search did not run to its end
    interrupted: bool = False
    builds: int = 0

    @property
    def found(self) -> bool:
        return self.status == "fixed"

    @property
    def is_way_out(self) -> bool:
        """Whether the user has what they asked for."""
        return self.status in ("fixed", "split")

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        del data["interrupted"]
        if self.blocker:
            data["blocker"]["signature"] = self.blocker.signature.to_json()
        for listed, blocker in zip(data["blockers"], self.blockers):
            listed["signature"] = blocker.signature.to_json()
        return data
