"""The files of one job: set out before it runs, and removed after."""

import base64
import contextlib
import os
import shutil
import sys
from typing import Any, Dict, Iterator, Set, Tuple

SHARED_PREFIX = ".trial-"  # models that sit beside the weights while their job runs
MADE_PREFIX = "reduce-made-"  # weights that a rewrite adds, perhaps while a job runs
# These stand for paths that only the host knows, in a job's arguments and environment.
TRIAL_FOLDER = "\0trial"
HOST_FOLDER = "\0host"  # it lasts from job to job
HOST_PYTHON = "\0python"
HOST_PATH = "\0search"  # a separator, and then its PATH
STARTING_FOLDER = "\0start"  # where its interpreter was started


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        os.remove(path)


def _entries(folder: str) -> Set[str]:
    found = (os.path.join(at, name) for at, folders, files in os.walk(folder) for name in folders + files)
    return {path for path in found if not os.path.basename(path).startswith((SHARED_PREFIX, MADE_PREFIX))}


def _stamp(path: str) -> Tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _refresh_copy(source: str, copy: str) -> None:
    """Copy a large file only for the first job, and after a job that changed the copy."""
    if not os.path.exists(copy) or _stamp(copy) != _stamp(source):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copy2(source, copy)


def _furnish(job: Dict[str, Any], root: str, temporary: str) -> None:
    os.makedirs(temporary)
    for name, path in job["copies"].items():
        _refresh_copy(path, os.path.join(root, name))
    for name, path in job["links"].items():
        link, path = os.path.join(job["cwd"], name), path.replace(HOST_FOLDER, root)
        if os.name == "posix":
            os.symlink(os.path.abspath(path), link)
        else:
            (shutil.copytree if os.path.isdir(path) else shutil.copy)(path, link)

    def resolved(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        if STARTING_FOLDER in text:
            text = text.replace(STARTING_FOLDER, os.getcwd())
        text = text.replace(HOST_PATH, os.pathsep + os.environ.get("PATH", os.defpath))
        return text.replace(TRIAL_FOLDER, job["cwd"]).replace(HOST_FOLDER, root).replace(HOST_PYTHON, sys.executable)

    job["argv"] = [resolved(word) for word in job["argv"]]
    job["arguments"] = {name: resolved(value) for name, value in job["arguments"].items()}
    job["env"] = {name: resolved(value) for name, value in job["env"].items()}
    job["env"].update(TMPDIR=temporary, TMP=temporary, TEMP=temporary)


def fetched(job: Dict[str, Any]) -> Dict[str, str]:
    """Those of the files to fetch that the job left, in base64."""
    found = {}
    for name in job["fetch"]:
        with contextlib.suppress(OSError), open(os.path.join(job["cwd"], name), "rb") as file:
            found[name] = base64.b64encode(file.read()).decode()
    return found


@contextlib.contextmanager
def set_out(job: Dict[str, Any], root: str) -> Iterator[None]:
    """Give the job its `cwd`, its `notes` file and the true path of its `model`.

    ONNX finds external data only below the model's folder. So a task's model is moved beside the weights, and a
    command, which may write beside its model, works in the weights' folder, which is swept afterwards.
    """
    trial = os.path.join(root, "trial-%d" % job["id"])
    store = job["store"] or os.path.join(root, "weights")
    leftovers = [trial, trial + ".notes", trial + ".tmp"]
    works_in_store = job["has_weights"] and job["argv"]
    before = _entries(store) if works_in_store else set()
    try:
        if "fault" in job:
            raise OSError(job["fault"])
        os.makedirs(trial, exist_ok=True)
        job.update(cwd=trial, notes=trial + ".notes")
        if works_in_store:
            for name in os.listdir(trial):
                shutil.move(os.path.join(trial, name), os.path.join(store, name))
            job["cwd"] = store
        elif job["has_weights"]:
            beside = os.path.join(store, "%s%s-%d.onnx" % (SHARED_PREFIX, os.path.basename(root), job["id"]))
            leftovers.append(beside)
            job["model"] = shutil.move(os.path.join(trial, job["model"]), beside)
        _furnish(job, root, trial + ".tmp")
        yield
    finally:
        if works_in_store:
            leftovers += sorted(_entries(store) - before)
        for path in leftovers:
            remove(path)
