"""Tasks that use the Python API of TensorRT or TensorRT-RTX."""

import contextlib
import importlib
import os
import sys
from typing import Any, Dict, List, Tuple

from . import calibration, gpus, layers, plugins
from .builder import lasting
from .progress import PhaseWatch, monitor, selector
from .shelter import exit_if_it_crashes
from .task import Task

PARSE_FAILED, BUILD_FAILED = 11, 12
HELPERS = (calibration, gpus, layers, plugins)  # statements may call their functions, which repro.py then includes
Json = Dict[str, Any]


def list_names(task: Task, module: str) -> None:
    """Note what this release has: `Class`, `Class.member`, and `Class.member=` for a property that can be set."""
    names = []
    for title, owner in vars(importlib.import_module(module)).items():
        if not isinstance(owner, type):
            continue
        names.append(title)
        for member in getattr(owner, "__members__", dir(owner)):
            if not member.startswith("_"):
                names.append("%s.%s" % (title, member))
                if getattr(getattr(owner, member), "fset", None):
                    names.append("%s.%s=" % (title, member))
    task.note(names=names)


class Parsed:
    """A parsed model, ready to build. `setup` is an `Opening` of backends/tensorrt/opening.py."""

    def __init__(self, task: Task, setup: Json, severity: str = "WARNING") -> None:
        task.note(stage="setup")
        made = lasting()
        made.begin(severity, setup["static_plugins"], setup["dynamic_plugins"])
        trt = self.trt = made.trt
        self.builder = made.builder
        creation = sum(1 << int(getattr(trt.NetworkDefinitionCreationFlag, name)) for name in setup["creation"])
        self.network = network = self.builder.create_network(creation)
        self.parser = trt.OnnxParser(network, made.logger)
        for name in setup["parser_flags"]:
            self.parser.set_flag(getattr(trt.OnnxParserFlag, name))
        for name in setup["cleared_parser_flags"]:
            self.parser.clear_flag(getattr(trt.OnnxParserFlag, name))
        task.note(stage="parse")
        if task.parser_crashes:
            exit_if_it_crashes(task, lambda: self._parse(task.model))
        if not self._parse(task.model):
            for index in range(self.parser.num_errors):
                print(self.parser.get_error(index))
            sys.exit(PARSE_FAILED)
        self.config = self.builder.create_builder_config()
        self.layers = [network.get_layer(index) for index in range(network.num_layers)]
        self.inputs = [network.get_input(index) for index in range(network.num_inputs)]
        self.outputs = [network.get_output(index) for index in range(network.num_outputs)]

    def _parse(self, path: str) -> bool:
        if hasattr(self.parser, "parse_from_file"):
            return bool(self.parser.parse_from_file(path))
        with open(path, "rb") as file:
            return bool(self.parser.parse(file.read()))

    def scope(self) -> Json:
        """The names that a flag's statements may use."""
        helpers = {name: value for module in HELPERS for name, value in vars(module).items() if callable(value)}
        return dict(helpers, **vars(self))

    def add_profiles(self, profiles: List[Json], shape_inputs: List[str]) -> None:
        for given in profiles:
            profile = self.builder.create_optimization_profile()
            for name, points in given["shapes"].items():
                profile.set_shape(name, *points)
            for name in shape_inputs:
                if name in given["values"]:
                    profile.set_shape_input(name, *given["values"][name])
            if given["shapes"] or shape_inputs:
                self.config.add_optimization_profile(profile)

    def build(self) -> Any:
        method = getattr(self.builder, "build_serialized_network", None) or self.builder.build_engine
        return method(self.network, self.config)


def check_flags(task: Task, setup: Json, flags: List[Tuple[str, str]]) -> None:
    """Apply each flag's statements to a trivial model, and note why those that fail do."""
    scope = Parsed(task, setup).scope()
    refused = {}
    for flag, statements in flags:
        try:
            exec(statements, scope)
        except (AssertionError, OSError) as error:  # in our own words, or the loader's
            refused[flag] = str(error)
        except TypeError:  # whose message is the whole signature of a binding
            refused[flag] = "it does not accept that value"
        except Exception as error:
            refused[flag] = "it raises %s: %s" % (type(error).__name__, error)
    task.note(refused=refused)


def describe(task: Task, setup: Json) -> None:
    """Note the type and shape that the parser gave each tensor."""
    parsed = Parsed(task, setup)
    described = {}
    for layer in parsed.layers:
        for tensor in map(layer.get_output, range(layer.num_outputs)):
            with contextlib.suppress(AttributeError, ValueError):  # an absent output, or one without a shape
                described[tensor.name] = [tensor.dtype.name, list(tensor.shape)]
    task.note(tensors=described)


def _with_timing_cache(task: Task, parsed: Parsed, path: str) -> Any:
    known = b""
    if os.path.exists(path):
        with open(path, "rb") as file:
            known = file.read()
    cache, empty = (parsed.config.create_timing_cache(data) for data in (known, b""))
    is_lost = cache is None or (known and _size(cache) == _size(empty) != len(known))  # 8.6 makes an empty one of it
    if is_lost or parsed.config.set_timing_cache(cache, False) is False:
        task.note(cache_refused=True)
        cache = empty
        parsed.config.set_timing_cache(cache, False)
    engine = parsed.build()
    _write_whole(path, cache.serialize())
    return engine


def _size(cache: Any) -> int:
    return memoryview(cache.serialize()).nbytes


def _write_whole(path: str, data: Any) -> None:
    """A process that is killed meanwhile leaves no torn file."""
    with open(path + ".new", "wb") as file:
        file.write(data)
    os.replace(path + ".new", path)


def build(
    task: Task,
    setup: Json,
    statements: str,
    profiles: List[Json],
    severity: str,
    landmarks: Json,
    timing_cache: str,
    kept: str,
) -> Any:
    """Returns the engine, or exits. Its plan is left in the file `kept`, if that is named."""
    made = lasting()
    made.progress = progress = PhaseWatch(task, landmarks)
    with contextlib.closing(progress):
        parsed = Parsed(task, setup, severity)
        progress.reach(landmarks["parsed"])
        if progress.cancel_if_far_enough():
            sys.exit()
        scope = parsed.scope()  # it must outlive the build, as it may hold a calibrator
        exec(statements, scope)
        # Only the parsed network knows for certain which inputs are shape tensors.
        task.note(stage="build")
        shape_inputs = [tensor.name for tensor in parsed.inputs if tensor.is_shape_tensor]
        task.note(shape_inputs=shape_inputs)
        parsed.add_profiles(profiles, shape_inputs)
        if made.has_monitor:
            scope["monitor"] = parsed.config.progress_monitor = monitor(made.trt, progress, landmarks["in_phases"])
        elif made.listens and task.restart_seconds and landmarks["optimized"] in landmarks["stop_at"]:
            scope["selector"] = parsed.config.algorithm_selector = selector(made.trt, progress)
        engine = _with_timing_cache(task, parsed, timing_cache) if timing_cache else parsed.build()
    if engine is None:
        sys.exit(BUILD_FAILED)
    print("The engine was built.")
    if kept and not isinstance(engine, made.trt.ICudaEngine):  # release 7 gives no plan
        _write_whole(kept, engine)
    return engine
