"""Write the rewritten model with weights of its own, and build those very bytes in a fresh process."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from oracles.observation import Observation
from oracles.request import Weights
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.weights import Extent, Store, extent, is_external, point_to
from reducer.runner.runner import WHOLE_FILE
from reducer.stages.load import Loaded

FIXED, UNCHECKED = "fixed/model.onnx", "unchecked/model.onnx"
DATA = "model.onnx.data"
ALIGNMENT = 64
PAGE_ALIGNMENT = 1 << 16  # for large tensors, which runtimes map into memory


def save_if_it_builds(
    run: Loaded, case: Case, name: str, limit: float, build_only: bool, passed: Callable[[Observation], bool]
) -> Observation:
    """Weights are external if the user's were, or if they must be. Unless it `passed`, nothing is left on disk."""
    folder, store = run.output.folder, run.runner.store
    data_name = str(PurePosixPath(name).with_name(DATA))
    data, weights = store.serialize(case.model, 0 if run.source.files else WHOLE_FILE - case.model.ByteSize())
    try:
        if weights.files:
            path = folder.claim(data_name)
            data, weights = _with_one_file(case, store, path), Weights(str(path.parent), (DATA,))
        request = replace(case.request(store, 0), model=data, weights=weights, timeout=limit, build_only=build_only)
        seen = run.runner.build(request, fresh=True)
        if passed(seen):
            folder.write(name, data)
        return seen
    finally:
        if name not in folder.files:
            folder.remove([data_name])


def _with_one_file(case: Case, store: Store, path: Path) -> bytes:
    """Only what the model still uses is copied, one tensor at a time."""
    model = walk.copied(case.model)
    moved: dict[Extent, Extent] = {}
    with path.open("wb") as file:
        for tensor in filter(is_external, walk.all_tensors(model)):
            old = extent(tensor)
            if old not in moved:
                file.write(bytes(-file.tell() % (PAGE_ALIGNMENT if old.length > 1 << 20 else ALIGNMENT)))
                moved[old] = Extent(DATA, file.tell(), old.length)
                file.write(store.read(tensor))
            point_to(tensor, moved[old])
    return model.SerializeToString()
