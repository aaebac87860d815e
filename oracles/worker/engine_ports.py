"""The task that tells what an engine takes and gives."""

from typing import Any, Dict, List

from .bare_engine import type_name
from .builder import lasting
from .engines import load_engine
from .task import Task

Json = Dict[str, Any]


def describe(task: Task, setup: Json, path: str) -> None:
    made = lasting()
    made.begin("WARNING", setup["static_plugins"], setup["dynamic_plugins"])
    task.note(stage="load")
    with open(path, "rb") as file:
        runtime = made.trt.Runtime(made.logger)
        engine = load_engine(made.trt, runtime, file.read())
    task.note(ports=_by_names(engine) if hasattr(engine, "num_io_tensors") else _by_bindings(engine))


def _by_names(engine: Any) -> List[Json]:
    ports = []
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        is_input, dims = engine.get_tensor_mode(name).name == "INPUT", list(engine.get_tensor_shape(name))
        is_shape = is_input and engine.is_shape_inference_io(name)
        profiles = range(engine.num_optimization_profiles if is_input and (is_shape or -1 in dims) else 0)
        if not is_shape:
            spans = [engine.get_tensor_profile_shape(name, number) for number in profiles]
        elif hasattr(engine, "get_tensor_profile_values"):
            spans = [engine.get_tensor_profile_values(number, name) for number in profiles]
        else:
            spans = [engine.get_profile_shape_input(number, name) for number in profiles]
        dtype, layout = engine.get_tensor_dtype(name), engine.get_tensor_format(name)
        ports.append(_port(name, is_input, dtype, dims, layout, is_shape, spans))
    return ports


def _by_bindings(engine: Any) -> List[Json]:
    """Before release 8.5."""
    ports, profiles = [], range(engine.num_optimization_profiles)
    for at in range(engine.num_bindings // len(profiles)):
        is_input, dims = engine.binding_is_input(at), list(engine.get_binding_shape(at))
        is_shape = is_input and engine.is_shape_binding(at)
        span_in = engine.get_profile_shape_input if is_shape else engine.get_profile_shape
        spans = [span_in(number, at) for number in profiles] if is_input and (is_shape or -1 in dims) else []
        dtype, layout = engine.get_binding_dtype(at), engine.get_binding_format(at)
        ports.append(_port(engine.get_binding_name(at), is_input, dtype, dims, layout, is_shape, spans))
    return ports


def _port(name: str, is_input: bool, dtype: Any, dims: Any, layout: Any, is_shape: bool, spans: List[Any]) -> Json:
    if is_shape and dims and any(len(span[0]) != dims[0] for span in spans):  # 8.6 tells only the first value
        spans = []
    return {
        "name": name,
        "is_input": bool(is_input),
        "dtype": type_name(dtype),
        "dims": dims,
        "layout": layout.name,
        "is_shape_tensor": bool(is_shape),
        "spans": [[list(map(int, point)) for point in span] for span in spans],
    }
