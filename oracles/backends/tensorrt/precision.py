"""The flags that choose number types: for the whole network, for its inputs and outputs, and for single layers."""

from collections.abc import Mapping

from oracles.backends.tensorrt.release import Refused
from oracles.backends.tensorrt.use import Build, choice, whole_number
from oracles.binding import CALIBRATION_FILE, FORMAT_TYPES, calibration_files
from oracles.errors import UsageError
from oracles.flags import IO_FORMATS, Flag, named_items, value_of
from oracles.shapes import parse_shapes

PRECISIONS = {"--fp16": "FP16", "--bf16": "BF16", "--int8": "INT8", "--fp8": "FP8", "--int4": "INT4"}
TYPES = {"fp32": "FLOAT", "fp16": "HALF"} | {
    name: name.upper() for name in ("bf16", "fp8", "int8", "uint8", "int4", "int32", "int64", "bool")
}
VECTOR_LAYOUTS = ("chw2", "chw4", "chw16", "chw32", "cdhw32", "hwc8", "hwc16", "dhwc8", "dla_hwc4")
LAYOUTS = {"chw": "LINEAR"} | {name: name.upper() for name in ("hwc", "dhwc", "dla_linear", *VECTOR_LAYOUTS)}
CONSTRAINTS = {"none": "", "obey": "OBEY_PRECISION_CONSTRAINTS", "prefer": "PREFER_PRECISION_CONSTRAINTS"}
PER_LAYER = ("--layerPrecisions", "--layerOutputTypes")


def _asked(flag: Flag, build: Build) -> list[str]:
    """The builder flags that one precision flag stands for."""
    if flag.name != "--best":
        return [PRECISIONS[flag.name]] if flag.name in PRECISIONS else []
    release, names = build.release, ["FP16"]
    if release.has("BuilderFlag.BF16") and release.capability >= (8, 0):
        names.append("BF16")
    if release.number < (10, 13) or release.capability != (10, 3):
        names.append("INT8")
    return names


def precision(flag: Flag, build: Build) -> list[str]:
    lines = build.set_flags(*_asked(flag, build))
    return [] if build.has("--stronglyTyped") else lines


def uses_int8(build: Build) -> bool:
    return not build.has("--stronglyTyped") and any("INT8" in _asked(flag, build) for flag in build.flags)


def constraints(flag: Flag, build: Build) -> list[str]:
    name = choice(flag, CONSTRAINTS)
    return build.set_flags(name) if name else []


def _type(flag: Flag, word: str, build: Build) -> str:
    return build.release.member("DataType", choice(flag, TYPES, word))


def _types_are_fixed(build: Build) -> bool:
    return build.has("--stronglyTyped") or not build.release.has("ITensor.dtype=")


def io_formats(flag: Flag, build: Build) -> list[str]:
    release, formats = build.release, []
    for item in value_of(flag).split(","):
        kind, _, layouts = item.rpartition(":")
        if not kind and release.is_classic and release.number < (11, 0):
            raise Refused(f"it needs a type before the layout, as in fp32:{layouts}")
        dtype = _type(flag, kind, build) if kind else "None"
        names = [choice(flag, LAYOUTS, layout) for layout in layouts.split("+")]
        allowed = ", ".join(release.member("TensorFormat", name) for name in names)
        formats.append(f"({'None' if _types_are_fixed(build) else dtype}, [{allowed}])")
    if build.request.original and _types_are_fixed(build):
        _refuse_other_types(flag, build)
    return [f"set_formats({'inputs' if flag.name == '--inputIOFormats' else 'outputs'}, [{', '.join(formats)}])"]


def _refuse_other_types(flag: Flag, build: Build) -> None:
    kinds = [item.rpartition(":")[0].lower() for item in value_of(flag).split(",")]
    for index, port in enumerate(build.request.inputs if flag.name == "--inputIOFormats" else build.request.outputs):
        kind, own = kinds[index % len(kinds)], FORMAT_TYPES.get(port.dtype, port.dtype)
        if kind and own in TYPES and kind != own:
            raise UsageError(
                f"{build.release} cannot honour {flag.name}: it asks for {kind}, but {port.name} is {own}, "
                "and a strongly typed network keeps the model's types"
            )


def _is_constrained(build: Build) -> bool:
    return any(value.lower() != "none" for value in build.values("--precisionConstraints"))


def _rules(settings: Mapping[str, str], build: Build) -> str:
    """As code. Before release 9 the only pattern is a lone `*`."""
    has_patterns = build.release.number >= (9, 0)
    known = {name: code for name, code in settings.items() if has_patterns or name == "*" or "*" not in name}
    return "{" + ", ".join(f"{name!a}: {code}" for name, code in known.items()) + "}"


def layer_precisions(flag: Flag, build: Build) -> list[str]:
    settings = {name: _type(flag, word, build) for name, word in named_items(flag)}
    return [f"set_precisions(layers, {_rules(settings, build)})"] if _is_constrained(build) else []


def layer_output_types(flag: Flag, build: Build) -> list[str]:
    types = {name: [_type(flag, word, build) for word in text.split("+")] for name, text in named_items(flag)}
    for_patterns = types.get("*", ["trt.DataType.FLOAT"])[:1]  # trtexec gives every pattern the type of the lone `*`
    settings = {name: f"[{', '.join(for_patterns if '*' in name else own)}]" for name, own in types.items()}
    return [f"set_output_types(layers, {_rules(settings, build)})"] if _is_constrained(build) else []


def layer_devices(flag: Flag, build: Build) -> list[str]:
    kinds = {name: choice(flag, {"GPU": "GPU", "DLA": "DLA"}, word) for name, word in named_items(flag)}
    settings = {name: build.release.member("DeviceType", kind) for name, kind in kinds.items()}
    return [f"set_devices(config, layers, {_rules(settings, build)})"]


def input_types(build: Build) -> list[str]:
    has_int8 = any(port.dtype == "int8" for port in build.request.inputs)
    if has_int8 and build.release.number <= (10, 0) and not build.has("--inputIOFormats", "--stronglyTyped"):
        return ["make_int8_inputs_float(trt, inputs)"]
    return []


def _calibration_shapes(build: Build) -> dict[str, list[int]]:
    """Of the dynamic inputs: those of --optShapesCalib, or else the opt shapes of the profile --calibProfile."""
    profiles = build.request.profiles
    number = next((whole_number(flag) for flag in build.flags if flag.name == "--calibProfile"), 0)
    given = next((parse_shapes(flag) for flag in build.flags if flag.name == "--optShapesCalib"), {})
    profile = profiles[number] if 0 <= number < len(profiles) else profiles[0]
    return {name: list(given.get(name, span.opt)) for name, span in profile.shapes.items()}


def int8_scales(build: Build) -> list[str]:
    """After all other statements. `CALIBRATION` holds the cache, if there is one."""
    has_int8_ports = any("int8:" in value.replace("uint8:", "") for value in build.values(*IO_FORMATS))
    if not build.has("--calib"):
        wanted = uses_int8(build) or (has_int8_ports and not _types_are_fixed(build))
        return ["set_dummy_ranges(layers)"] if wanted else []
    if not uses_int8(build):
        return []
    lines, shapes = [], _calibration_shapes(build)
    if shapes:
        lines.append("calibration = builder.create_optimization_profile()")
        lines += [f"calibration.set_shape({name!a}, {shape}, {shape}, {shape})" for name, shape in shapes.items()]
        lines.append("config.set_calibration_profile(calibration)")
    if CALIBRATION_FILE not in calibration_files(build.request.flags):
        return [*lines, f"calibrator = config.int8_calibrator = random_calibrator(trt, inputs, {shapes!a})"]
    if has_int8_ports:
        lines.append("set_ranges_from_cache(layers, inputs + outputs, CALIBRATION)")
    return [*lines, "calibrator = config.int8_calibrator = cached_calibrator(trt, CALIBRATION)"]


def idle_flags(build: Build) -> list[str]:
    """A remark for each flag that has no effect beside the others."""
    remarks = []
    for flag in build.flags:
        if _asked(flag, build) and build.has("--stronglyTyped"):
            remarks.append(f"{flag.name} has no effect with --stronglyTyped")
        elif flag.name in PER_LAYER and not _is_constrained(build):
            remarks.append(f"as in trtexec, {flag.name} has no effect without --precisionConstraints=obey or prefer")
        elif flag.name == "--calib" and not uses_int8(build):
            remarks.append("as in trtexec, --calib has no effect without --int8")
    return remarks
