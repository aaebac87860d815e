"""NVIDIA's real bindings, with a mirror of each class that cannot be made without a GPU.

A mirror has exactly the real class's attributes. It checks each call and assignment against the signature that pybind11
gives it, and returns something of the declared type. Enums, loggers, monitors and calibrators are the real ones.
"""

import builtins
import re

import numpy
import tensorrt_bindings as real

globals().update({name: value for name, value in vars(real).items() if not name.startswith("_")})
__version__ = real.__version__

MIRRORED = """Builder IBuilderConfig INetworkDefinition OnnxParser IOptimizationProfile IPluginRegistry ITimingCache ITensor
    ILayer IConvolutionLayer IConstantLayer IMatrixMultiplyLayer"""
LAYERS = ("CONSTANT", "CONVOLUTION", "MATRIX_MULTIPLY", "POOLING")
# What a property holds before it is set, where the simplest value of its type would leave code unvisited.
VALUES = {
    "name": "x",
    "num_layers": len(LAYERS),
    "shape": (4, 4),
    "kernel_size_nd": (1, 1),
    "kernel": numpy.ones(16, "float32"),
    "weights": numpy.ones(16, "float32"),
    "is_shape_tensor": False,
    "dynamic_range": None,
}
SIMPLEST = {"int": 1, "bool": True, "str": "", "None": None, "IHostMemory": b"plan", "capsule": 1, "CapsuleType": 1}
PYTHON_TYPES = {
    **dict.fromkeys(("int", "SupportsInt"), int),
    **dict.fromkeys(("buffer", "Buffer"), bytes),
    **dict.fromkeys(("List", "list", "Sequence", "Dims"), (list, tuple)),
    **{"bool": builtins.bool, "str": str, "Weights": numpy.ndarray},
}


def _short(declared):
    return re.split(r"\.|::", declared.split("[")[0].strip())[-1]


def _signatures(function):
    """For each overload: its parameters after `self`, as (type, whether it has a default), and its result's type."""
    found = []
    for parameters, result in re.findall(
        r"^(?:\d+\. )?\w*\(((?:self|arg0): .*)\) -> (.*)", function.__doc__, re.MULTILINE
    ):
        declared = [one.partition(": ")[2] for one in re.split(r", (?=\w+: )", parameters)[1:]]
        found.append(([(_short(one.split(" = ")[0]), " = " in one) for one in declared], _short(result)))
    return found


def _checked(function, name, arguments):
    """The result's type. Raises SystemExit, which no code under test takes for a refusal."""
    for parameters, result in _signatures(function):
        required = sum(not has_default for _, has_default in parameters)
        kinds = [PYTHON_TYPES.get(kind) or globals()[kind] for kind, _ in parameters[: len(arguments)]]
        if required <= len(arguments) <= len(parameters) and all(map(isinstance, arguments, kinds)):
            return result
    raise SystemExit(f"{name}{arguments} does not fit {function.__doc__.splitlines()[0]}")


def _made(kind):
    if kind in SIMPLEST:
        return SIMPLEST[kind]
    made = globals()[kind]
    return next(iter(made.__members__.values())) if hasattr(made, "__members__") else made.__new__(made)


class Mirror:
    __slots__ = ("_set",)

    def __new__(cls, *arguments):
        made = super().__new__(cls)
        made._set = {}
        return made


def _method(name, function):
    def call(self, *arguments):
        result = _made(_checked(function, name, arguments))
        if name == "get_layer":
            result._set["type"] = getattr(real.LayerType, LAYERS[arguments[0]])
        return result

    return call


def _property(name, declared):
    def get(self):
        known = {**VALUES, **self._set}
        return known[name] if name in known else _made(_checked(declared.fget, name, ()))

    def put(self, value):
        _checked(declared.fset, name, (value,))
        self._set[name] = value

    return property(get, put if declared.fset else None)


for title in MIRRORED.split():
    members = {name: getattr(getattr(real, title), name) for name in dir(getattr(real, title)) if name[0] != "_"}
    body = {name: (_property if isinstance(one, property) else _method)(name, one) for name, one in members.items()}
    if title in ("Builder", "OnnxParser"):
        body["__init__"] = _method("__init__", getattr(real, title).__init__)
    globals()[title] = type(title, (Mirror,), {"__slots__": (), **body})
