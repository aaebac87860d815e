"""Models as the files that the user gets, with weights of their own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from oracles.request import Request, Weights
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.weights import Extent, Store, extent, is_external, point_to
from reducer.output.folder import Folder
from reducer.runner.runner import WHOLE_FILE, Runner

ALIGNMENT = 64
PAGE_ALIGNMENT = 1 << 16  # for large tensors, which runtimes map into memory
WORTH_SHARING = 1 << 20  # bytes of weights that several models would each hold


def data_of(model: str) -> str:
    return str(PurePosixPath(model).with_name("model.onnx.data"))


def as_files(cases: Sequence[Case], data: str, folder: Folder, runner: Runner) -> list[Request]:
    """Each request holds the bytes of one model's file, which is yet to be written.

    The weights go in the file `data` if the user's were external, if they must be, or if the models share many.
    """
    store = runner.store
    extents = [[extent(tensor) for tensor in walk.all_tensors(case.model) if is_external(tensor)] for case in cases]
    holders = Counter(place for some in extents for place in set(some))
    repeated = sum(place.length * (count - 1) for place, count in holders.items())
    shares = repeated > WORTH_SHARING and not runner.traits.needs_whole_file
    sizes = (case.model.ByteSize() + sum(place.length for place in some) for case, some in zip(cases, extents))
    if not any(extents) or not (runner.had_external_data or shares or max(sizes) > WHOLE_FILE):
        return [case.request(store, WHOLE_FILE) for case in cases]
    path = folder.claim(data)
    weights = Weights(str(path.parent), (path.name,))
    models = _with_one_file(cases, store, path)
    return [replace(case.request(store, 0), model=model, weights=weights) for case, model in zip(cases, models)]


def _with_one_file(cases: Sequence[Case], store: Store, path: Path) -> list[bytes]:
    """Only what the models still use is copied, one tensor at a time."""
    models = [walk.copied(case.model) for case in cases]
    moved: dict[Extent, Extent] = {}
    with path.open("wb") as file:
        for tensor in (tensor for model in models for tensor in walk.all_tensors(model) if is_external(tensor)):
            old = extent(tensor)
            if old not in moved:
                file.write(bytes(-file.tell() % (PAGE_ALIGNMENT if old.length > 1 << 20 else ALIGNMENT)))
                moved[old] = Extent(path.name, file.tell(), old.length)
                file.write(store.read(tensor))
            point_to(tensor, moved[old])
    return [model.SerializeToString() for model in models]
