"""The Python script that builds a request. The worker runs it, and the bug report ships it as repro.py."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from oracles.binding import CALIBRATION_FILE, calibration_files, for_candidate
from oracles.flags import value_of
from oracles.request import Flag, Request
from oracles.tensorrt.statements import statements

PARSE_FAILED, BUILD_FAILED = 11, 12
PLUGIN_FLAGS = ("--plugins", "--staticPlugins", "--dynamicPlugins")
LISTS = {
    "layers": "[network.get_layer(i) for i in range(network.num_layers)]",
    "inputs": "[network.get_input(i) for i in range(network.num_inputs)]",
    "outputs": "[network.get_output(i) for i in range(network.num_outputs)]",
}
FEATURES = """\
import {module} as trt
found = set(trt.BuilderFlag.__members__) | set(trt.NetworkDefinitionCreationFlag.__members__)
for name, owner, attribute in [
    ("pools", trt.IBuilderConfig, "set_memory_pool_limit"),
    ("constraints", trt.BuilderFlag, "PREFER_PRECISION_CONSTRAINTS"),
    ("serialized", trt.Builder, "build_serialized_network"),
    ("from_file", trt.OnnxParser, "parse_from_file"),
]:
    if hasattr(owner, attribute):
        found.add(name)
note(features=sorted(found))
"""
DESCRIBE = """\
parsed = [layer.get_output(i) for layer in {layers} for i in range(layer.num_outputs)]
described = {{}}
for tensor in filter(None, parsed):
    try:
        described[tensor.name] = [tensor.dtype.name, list(tensor.shape)]
    except Exception:
        pass
note(tensors=described)
sys.exit(0)"""


@dataclass(frozen=True)
class Api:
    """One installed release of the Python API."""

    module: str
    version: str
    features: Collection[str]

    def script(self, request: Request, portable: bool = False) -> str:
        """With `portable`, for a reader: no notes to the host, and files are looked for beside the script."""
        flags = for_candidate(request)
        settings = [line for flag in flags for line in statements(flag, flags, self.features)]
        settings = [line for line in settings if not line.startswith("trt.")]  # those only probe for a feature
        if calibration := calibration_files(request.flags):
            source = (
                f'open("{CALIBRATION_FILE}", "rb").read()' if portable else repr(calibration[CALIBRATION_FILE].encode())
            )
            settings.insert(0, f"CALIBRATION = {source}")
        build = "build_serialized_network" if "serialized" in self.features else "build_engine"
        body = [
            *self._opening(flags, request.verbose, portable),
            *([DESCRIBE.format(layers=LISTS["layers"])] if request.describe else []),
            "config = builder.create_builder_config()",
            *(f"{name} = {listed}" for name, listed in LISTS.items() if re.search(rf"\b{name}\b", "\n".join(settings))),
            *settings,
            *self._profile(request, portable),
            "",
            'note(stage="build")',
            f"if builder.{build}(network, config) is None:",
            f"    sys.exit({BUILD_FAILED})",
            'print("The engine was built.")',
        ]
        return self._with_imports([line for line in body if not (portable and line.startswith("note("))])

    def flag_check(self, request: Request) -> str:
        """A script that applies each flag to a trivial model, and notes those that raise."""
        flags = for_candidate(request)
        codes = [(flag.name, "\n".join(statements(flag, flags, self.features))) for flag in flags]
        plain = [flag for flag in flags if flag.name != "--stronglyTyped"]
        return self._with_imports(
            [
                *self._opening(plain, verbose=False, portable=False),
                "config = builder.create_builder_config()",
                *(f"{name} = {listed}" for name, listed in LISTS.items()),
                "import re",
                "refused = {}",
                f"for flag, code in {codes!a}:",
                "    try:",
                "        exec(code)",
                "    except Exception as error:",
                "        refused[flag] = str(error) or type(error).__name__",
                "note(refused=refused)",
            ]
        )

    def _with_imports(self, body: Sequence[str]) -> str:
        text = "\n".join(body)
        modules = [name for name in ("ctypes", "os", "re", "sys") if re.search(rf"\b{name}\.", text)]
        return "".join(f"import {name}\n" for name in modules) + f"\nimport {self.module} as trt\n\n{text}\n"

    def _opening(self, flags: Sequence[Flag], verbose: bool, portable: bool) -> list[str]:
        creation = ["STRONGLY_TYPED"] if any(flag.name == "--stronglyTyped" for flag in flags) else []
        if "EXPLICIT_BATCH" in self.features and int(self.version.split(".")[0]) < 10:
            creation.append("EXPLICIT_BATCH")
        bits = " | ".join(f"1 << int(trt.NetworkDefinitionCreationFlag.{name})" for name in creation) or "0"
        model = '"model.onnx"' if portable else "sys.argv[1]"
        level = "VERBOSE" if verbose else "WARNING"

        def libraries(*names: str) -> list[str]:
            paths = [value_of(flag) for flag in flags if flag.name in names]
            return [f"os.path.realpath({PurePath(path).name!a})" if portable else ascii(path) for path in paths]

        return [
            *(["os.chdir(os.path.dirname(os.path.abspath(__file__)))"] if portable else []),
            *(f'os.environ["CUDA_VISIBLE_DEVICES"] = {value_of(f)!a}' for f in flags if f.name == "--device"),
            'note(stage="setup")',
            f"logger = trt.Logger(trt.Logger.{level})",
            *(f"ctypes.CDLL({path}, mode=ctypes.RTLD_GLOBAL)" for path in libraries(*PLUGIN_FLAGS[:2])),
            'trt.init_libnvinfer_plugins(logger, "")',
            "builder = trt.Builder(logger)",
            *(f"assert builder.get_plugin_registry().load_library({path})" for path in libraries("--dynamicPlugins")),
            f"network = builder.create_network({bits})",
            "parser = trt.OnnxParser(network, logger)",
            'note(stage="parse")',
            f"if not parser.parse_from_file({model}):"
            if "from_file" in self.features
            else f'if not parser.parse(open({model}, "rb").read()):',
            "    for index in range(parser.num_errors):",
            "        print(parser.get_error(index))",
            f"    sys.exit({PARSE_FAILED})",
            "",
        ]

    def _profile(self, request: Request, portable: bool) -> list[str]:
        def setter(method: str, name: str, span: Sequence[Sequence[int]]) -> str:
            return f"profile.{method}({name!a}, {', '.join(str(list(point)) for point in span)})"

        lines = [setter("set_shape", name, span) for name, span in request.shapes.items()]
        if portable:
            lines += [setter("set_shape_input", name, span) for name, span in request.shape_values.items()]
            opening, closing = (
                "profile = builder.create_optimization_profile()",
                "config.add_optimization_profile(profile)",
            )
            return [opening, *lines, closing] if lines else []
        # Only the parsed network knows for certain which inputs are shape tensors.
        whole = {port.name for port in request.inputs if port.dtype.startswith("int")}
        values = {name: [list(point) for point in span] for name, span in request.values.items() if name in whole}
        return [
            'note(stage="build")',
            "profile = builder.create_optimization_profile()",
            *lines,
            f"shape_inputs = [tensor for tensor in {LISTS['inputs']} if tensor.is_shape_tensor]",
            "note(shape_inputs=[tensor.name for tensor in shape_inputs])",
            "for tensor in shape_inputs:",
            "    ones = [[1] * max(1, trt.volume(tensor.shape))] * 3",
            f"    profile.set_shape_input(tensor.name, *{values!a}.get(tensor.name, ones))",
            f"if shape_inputs or {bool(lines)}:",
            "    config.add_optimization_profile(profile)",
        ]
