"""What a process makes once for all its builds. With classic TensorRT, its first builder takes many seconds."""

import gc
import importlib
import os
import runpy
import sys
from typing import Any, Dict, List, Optional

from . import gpus, plugins
from .progress import PhaseWatch, listening_logger
from .task import Task


class Lasting:
    """TensorRT and its plugins keep the first logger that they are given, so there is only one."""

    def __init__(self, module: str) -> None:
        self.trt: Any = importlib.import_module(module)
        self.printer = self.logger = self.trt.Logger(self.trt.Logger.WARNING)
        self.progress: Optional[PhaseWatch] = None  # of the build that is under way
        self.has_monitor = hasattr(self.trt.IBuilderConfig, "progress_monitor")
        # In release 7 a logger cannot be subclassed, and only the parser's end is seen.
        self.listens = not self.has_monitor and int(self.trt.__version__.split(".")[0]) >= 8
        if self.listens:
            self.logger = listening_logger(self.trt, self.printer, self._hear)
        self.builder = self.trt.Builder(self.logger)
        self.has_plugins = False

    def _hear(self, message: str) -> None:
        if self.progress:
            self.progress.hear(message)

    def begin(self, severity: str, static_plugins: List[str], dynamic_plugins: List[str]) -> None:
        """Every job of a process names the same plugins."""
        self.printer.min_severity = getattr(self.trt.Logger, severity)
        if self.has_plugins:
            if hasattr(self.builder, "reset"):
                self.builder.reset()
            return
        self.trt.init_libnvinfer_plugins(self.logger, "")
        for path in static_plugins:
            plugins.load_plugin(path)
        for path in dynamic_plugins:
            self.builder.get_plugin_registry().load_library(path)  # trtexec goes on if this fails
        self.has_plugins = True


_made: List[Lasting] = []
_given_environment: Dict[str, str] = {}


def lasting() -> Lasting:
    return _made[0]


def start(task: Task, module: str, device: Optional[int]) -> None:
    """It parses and builds nothing, so the process is still fresh."""
    _given_environment.update(os.environ)
    if device is not None:
        gpus.choose_gpu(device)
    task.note(stage="setup")
    _made.append(Lasting(module))


def tidy(task: Task) -> None:
    """After each job of a process that lives on."""
    if _made:
        lasting().progress = None
        gc.collect()  # a network or an engine that is part of a cycle still holds its memory
        task.note(**gpus.health())


def run_script(task: Task, path: str) -> None:
    """As `python PATH` would, but the script's own builder is not the process's first."""
    if "CUDA_VISIBLE_DEVICES" in _given_environment:  # which the script may narrow once more
        os.environ["CUDA_VISIBLE_DEVICES"] = _given_environment["CUDA_VISIBLE_DEVICES"]
    else:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    sys.argv = [path]
    runpy.run_path(os.path.abspath(path), run_name="__main__")
