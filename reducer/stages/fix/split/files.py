"""The folder of a split: its parts, parts.json and run.py."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from oracles.backends.deployment import Deployment
from oracles.binding import calibration_files
from oracles.inputs import plain_inputs
from oracles.profile import profiles_as_json
from oracles.request import Request
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.output.folder import Folder
from reducer.stages.fix.saving import as_files
from reducer.stages.fix.split.building import PartBuilder
from reducer.stages.fix.split.parts import Part

CHECKED, UNCHECKED = "split", "unchecked/split"
DATA = "weights.data"


@dataclass(frozen=True)
class Saved:
    part: Part
    name: str
    request: Request  # with the file's own bytes

    @property
    def runs_in(self) -> str:
        return "tensorrt" if self.part.in_tensorrt else "onnxruntime"


def save_parts(parts: Sequence[Part], builder: PartBuilder, folder: Folder) -> list[Saved]:
    """They are unchecked until they are `approved`, so an interrupt leaves nothing that looks like a result."""
    discard(folder)
    saved = []
    requests = as_files([part.case for part in parts], f"{UNCHECKED}/{DATA}", folder, builder.runner)
    for number, (part, request) in enumerate(zip(parts, requests), 1):
        request = replace(request, timeout=builder.building.limit(part.case))
        if part.in_tensorrt:
            request = replace(request, shape_inputs=builder.shape_inputs(part))
        saved.append(Saved(part, f"part-{number}.onnx", request))
        folder.write(f"{UNCHECKED}/{saved[-1].name}", request.model)
    return saved


def save_the_rest(whole: Case, saved: Sequence[Saved], deployment: Deployment, folder: Folder) -> None:
    usual = plain_inputs(whole.inputs, whole.profiles[0], "opt")
    about = {
        "inputs": {
            x: {"dtype": one.dtype, "shape": one.shape, "values": one.values or [1]} for x, one in usual.items()
        },
        "outputs": [port.name for port in whole.outputs],
        "parts": list(map(_entry, saved)),
    }
    texts = {"parts.json": json.dumps(about, indent=1), "run.py": deployment.script, **calibration_files(whole.flags)}
    for name, text in texts.items():
        folder.write(f"{UNCHECKED}/{name}", text.encode())


def approve(folder: Folder) -> None:
    folder.succeed(CHECKED, UNCHECKED, folder.inside(UNCHECKED))


def discard(folder: Folder) -> None:
    """An earlier run's split stays."""
    own = [name for name in folder.inside(CHECKED) if name not in folder.inherited]
    folder.remove([*own, *folder.inside(UNCHECKED)])


def _entry(saved: Saved) -> dict[str, Any]:
    case = saved.part.case
    ranked = {value.name for value in case.model.graph.output if walk.tensor_type(value.type).HasField("shape")}
    return {
        "model": saved.name,
        "runs_in": saved.runs_in,
        **(profiles_as_json(saved.request.builder_profiles) if saved.part.in_tensorrt else {}),
        "inputs": [port.name for port in case.inputs],
        "outputs": {x.name: {"dtype": x.dtype, "is_scalar": x.name in ranked and not x.dims} for x in case.outputs},
    }
