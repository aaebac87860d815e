"""The options of an onnxruntime provider. They travel with a case as its flags, but for those that are its profiles."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from oracles.errors import UsageError
from oracles.flags import Flag, named_items
from oracles.profile import POINTS, Profile
from oracles.shapes import Shapes, Typed, complete, parse_shapes, shapes_text

# The providers that build with TensorRT, each with the start of its options' names.
TENSORRT_PROVIDERS = {"TensorrtExecutionProvider": "trt", "NvTensorRTRTXExecutionProvider": "nv"}
SHAPES = re.compile(r"(?:trt|nv)_profile_(min|opt|max)_shapes")
# Without these the provider works in the trial's folder, and neither reads the user's caches nor writes to them.
FOLDERS = re.compile(r"\w+_cache_path|trt_ep_context_file_path|trt_onnx_model_folder_path")
TABLE, LIBRARIES = "trt_int8_calibration_table_name", "trt_extra_plugin_lib_paths"
PRECISION = re.compile(r"trt_(fp16|bf16|int8)_enable")


def precision_of(flag: Flag) -> str:
    """trtexec's flag for an option that turns a lower precision on. Any other is known by its own name."""
    found = PRECISION.fullmatch(flag.name)
    return f"--{found[1]}" if found and flag.values[0].lower() in ("true", "1") else flag.name


def option_flags(options: Mapping[str, str]) -> tuple[Flag, ...]:
    flags = []
    for name, value in options.items():
        if name in (TABLE, LIBRARIES):
            folder = options.get("trt_engine_cache_path", "") if name == TABLE else ""
            value = ";".join(_rooted(folder, path) for path in value.split(";"))
        if not SHAPES.fullmatch(name) and not FOLDERS.fullmatch(name):
            flags.append(Flag(name, (value,)))
    return tuple(flags)


def _rooted(folder: str, path: str) -> str:
    found = next(filter(os.path.isfile, (os.path.join(folder, path), path)), None)
    return os.path.abspath(found) if found else path


def option_profiles(options: Mapping[str, str]) -> tuple[Typed, ...]:
    """Each repeat of an input's name belongs to the next profile."""
    given: list[dict[str, Shapes]] = []
    for option, value in options.items():
        if not (found := SHAPES.fullmatch(option)) or not value:
            continue
        names: list[str] = []
        for name, shape in named_items(Flag(option, (value,))):
            if ":" in name:
                raise UsageError(
                    f"{option}: the provider splits {name}:{shape} at its first colon, so it fits no input; "
                    "rename the input, or give the shapes as --minShapes and the like"
                )
            if names.count(name) == len(given):
                given.append({})
            shapes = given[names.count(name)].setdefault(found[1], {})
            shapes.update(parse_shapes(Flag(option, (f"{name}:{shape}",))))
            names.append(name)
    return tuple(map(complete, given))


def profile_options(provider: str, profiles: Sequence[Profile]) -> dict[str, str]:
    """The provider would split a name at its colon. Without these options it takes the shapes that it is run on."""
    if not profiles[0].at("opt") or any(":" in name for name in profiles[0].at("opt")):
        return {}
    start = f"{TENSORRT_PROVIDERS[provider]}_profile"
    texts = {point: [shapes_text(profile.at(point)) for profile in profiles] for point in POINTS}
    return {f"{start}_{point}_shapes": ",".join(listed) for point, listed in texts.items()}


def with_files_beside(options: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The options for a reader, and the user's files that they name: name -> path."""
    shown, needs = dict(options), dict[str, str]()
    for option in {TABLE, LIBRARIES} & set(options):
        paths = options[option].split(";")
        needs |= {PurePath(path).name: path for path in paths if os.path.isabs(path)}
        shown[option] = ";".join(f"./{PurePath(path).name}" if os.path.isabs(path) else path for path in paths)
    return shown, needs
