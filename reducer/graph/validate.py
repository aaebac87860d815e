"""A candidate must be as sound as what it came from, or its failure could be deserved."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum

import onnx

from oracles.profile import POINTS
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.infer import REJECTIONS
from reducer.graph.nearest import Probe, Substitute, probe_nearest
from reducer.graph.plugins import without_plugins
from reducer.graph.reference import SMALL_GRAPH, Glimpse, NoReference, Reference
from reducer.graph.weights import Extent, is_external, point_to

PLUGIN_DOMAIN = "reduce.plugins"


class Validity(IntEnum):
    BROKEN = 0
    WELL_FORMED = 1  # the checker's basic test passes, plugin nodes aside
    TYPED = 2  # its full test passes, plugin nodes aside
    VALID = 3


def _complaint(model: onnx.ModelProto, full: bool) -> str:
    try:
        onnx.checker.check_model(model, full_check=full)
    except REJECTIONS as error:
        return " ".join(str(error).split()) or "invalid"
    return ""


def check(case: Case) -> tuple[Validity, str]:
    """How valid the model is, and what onnx.checker says of it."""
    model = walk.copied(case.model)
    for tensor in filter(is_external, walk.all_tensors(model)):
        point_to(tensor, Extent("#elsewhere", 0, 0))  # the checker looks for no file of such a name
    if not (complaint := _complaint(model, full=True)):
        return Validity.VALID, ""
    for node in walk.plugin_nodes(model):
        node.domain = PLUGIN_DOMAIN
    for item in (*walk.all_nodes(model), *model.opset_import):
        item.domain = "" if item.domain == "ai.onnx" else item.domain  # type: ignore[attr-defined]
    model.opset_import.add(domain=PLUGIN_DOMAIN, version=1)
    if not _complaint(model, full=True):
        return Validity.TYPED, complaint
    return Validity.BROKEN if _complaint(model, full=False) else Validity.WELL_FORMED, complaint


class Validator:
    def __init__(self, reference: Reference, original: Case) -> None:
        self.reference, self.original = reference, original

    def as_valid(self, case: Case, parent: Case) -> bool:
        validity = case.remember(check)[0]
        return bool(validity == Validity.VALID or validity >= parent.remember(check)[0])

    def worth_building(self, case: Case, parent: Case) -> bool:
        """The cheap part of the test: the checker, and for a small graph a run at the profile's smallest point."""
        large = case.nodes > SMALL_GRAPH
        return self.as_valid(case, parent) and (large or self._runs_as_before(case, parent, POINTS[:1], False))

    def accepts(self, case: Case, parent: Case, thorough: bool = False) -> bool:
        """The whole test. Unless `thorough`, a large graph is spared opt and max: it will shrink further."""
        if not self.as_valid(case, parent) or not self._runs_as_before(case, parent, POINTS[:1], False):
            return False
        spared = case.nodes > SMALL_GRAPH and not thorough
        return spared or self._runs_as_before(case, parent, POINTS[1:], thorough)

    def _runs_as_before(self, case: Case, parent: Case, points: Sequence[str], thorough: bool) -> bool:
        # Running out of time at the smallest point means an endless loop; at a larger one it shows nothing.
        errors = self.errors(case, points, thorough)
        failing = {point: why for point, why in errors.items() if not why.is_costly or point == "min"}
        # The models before it are run only when this one fails, which saves the costliest runs.
        return all(self._excuses(earlier, *error) for error in failing.items() for earlier in (parent, self.original))

    def _excuses(self, earlier: Case, point: str, why: NoReference) -> bool:
        """Whether it fails there too. What onnxruntime merely lacked for it excuses no real complaint."""
        if "min" in self.errors(earlier, POINTS[:1]):
            before = self.errors(earlier, [point]).get(point)
        elif point == "min":
            return False
        else:
            before = self.errors(earlier, POINTS[1:]).get(point)
            if before and before.is_costly:
                return False
        return before is not None and not (before.is_lack and why.is_rejection)

    def errors(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, NoReference]:
        """Why onnxruntime does not run the case, for each point at which it does not."""
        found: dict[str, NoReference] = {}
        for probe in self.probes(case, points, thorough):
            for point, probed in probe.points.items():
                if isinstance(probed, NoReference):
                    found.setdefault(point, probed)
                elif probe.faithful and (complaint := _undeclared_shape(case, probed)):
                    found.setdefault(point, NoReference(complaint))
        return found

    def rejections(self, case: Case) -> dict[str, str]:
        """The errors that prove the case itself wrong, by point. What onnxruntime lacks proves nothing."""
        probes = [probe for points in (POINTS[:1], POINTS[1:]) for probe in self.probes(case, points) if probe.faithful]
        outcomes = (outcome for probe in reversed(probes) for outcome in probe.points.items())
        return {point: why.words for point, why in outcomes if isinstance(why, NoReference) and why.is_rejection}

    def probes(self, case: Case, points: Sequence[str], thorough: bool = False) -> list[Probe]:
        """One for each profile."""
        runnable = case.remember(_runnable)
        each_profile = map(runnable.only, range(len(case.profiles)))
        probes = [probe_nearest(self.reference, single, points, thorough) for single in each_profile]
        if runnable.model is case.model:
            return probes
        plugins = Substitute("a stand-in for each plugin", faithful=False)
        return [replace(probe, substitutes=(plugins, *probe.substitutes)) for probe in probes]


def _undeclared_shape(case: Case, probed: Mapping[str, Glimpse]) -> str:
    for value in case.model.graph.output:
        if value.name in probed and value.type.tensor_type.HasField("shape"):
            declared, shape = walk.dimensions(value), probed[value.name].shape
            if len(declared) != len(shape) or any(dim not in (-1, size) for dim, size in zip(declared, shape)):
                return f"output {value.name} has shape {shape}, which is not as declared"
    return ""


def _runnable(case: Case) -> Case:
    return replace(case, model=without_plugins(case.model), flags=())
