"""A stand-in for trtexec: it enforces the grammar of NVIDIA's sampleOptions.cpp, then calls the real builder.

STANDIN_TRTEXEC is its release, by default 10.3.0. Every command line is appended to the file named by STANDIN_LOG, with
how it was received. It is stricter than the real one about names that are not in the model. Since TensorRT-RTX has no
weak typing, it checks types and precisions, but applies only layouts. Inference goes as far as checking its shapes.
"""

import fnmatch
import json
import os
import sys
from pathlib import Path

import tensorrt_rtx as trt

RELEASE = tuple(map(int, os.environ.get("STANDIN_TRTEXEC", "10.3.0").split(".")))
CODE = ("{}{}{:02}" if RELEASE < (10,) else "{}{:02}{:02}").format(*RELEASE)


def offered(*groups):
    return {f"--{name}" for present, names in groups if present for name in names.split()}


SWITCHES = offered(
    (True, "verbose noTF32 vendorSwitch"),
    (RELEASE < (11,), "fp16 int8 best"),
    (RELEASE < (10,), "buildOnly explicitBatch"),
    (RELEASE >= (8, 6), "skipInference"),
)
VALUED = offered(
    (True, "onnx minShapes optShapes maxShapes shapes inputIOFormats outputIOFormats loadInputs plugins"),
    (True, "saveEngine timingCacheFile exportProfile warmUp"),
    (RELEASE < (10,), "workspace"),
    (RELEASE < (11,), "calib"),
    ((8, 4) <= RELEASE < (11,), "layerPrecisions"),
    (RELEASE >= (10,), "markDebug"),
)
TYPES = {"fp32", "fp16", "int8", "int32", "bool", "uint8", *(("bf16", "int64") if RELEASE >= (9,) else ())}
LAYOUTS = {"chw": "LINEAR", "chw2": "CHW2", "chw4": "CHW4", "hwc8": "HWC8", "chw16": "CHW16", "chw32": "CHW32"}
SURVIVED = """[E] Error[2]: [virtualMemoryBuffer.cpp::resizePhysical::145] Error Code 2: OutOfMemory (no further information)
[W] [TRT] Skipping tactic 3 due to insufficient memory on requested size of 4294967296 detected for tactic 0x4."""


def finish(outcome, status):
    with open(os.environ["STANDIN_LOG"], "a") as log:
        log.write(json.dumps({"words": sys.argv[1:], "outcome": outcome}) + "\n")
    print(f"&&&& {'FAILED' if status else 'PASSED'} TensorRT.trtexec [TensorRT v{CODE}] # trtexec")
    sys.exit(status)


def refuse(why):
    print(f"[E] {why}")
    finish(f"refused: {why}", 1)


def pairs(text):
    return {
        name.replace("'", ""): value for name, _, value in (item.rpartition(":") for item in text.split(",") if item)
    }


def read_flags():
    flags = {}
    for name, _, value in (word.partition("=") for word in sys.argv[1:]):
        if name not in SWITCHES | VALUED or bool(value) != (name in VALUED) or name in flags:
            refuse(f"Unknown option: {name} {value}")
        flags[name] = value
    return flags


def apply_formats(flag, text, tensors):
    items = text.split(",")
    if len(items) not in (1, len(tensors)):
        refuse(f"The number of {flag} must match the network's")
    for at, tensor in enumerate(tensors):
        layouts = items[at % len(items)]
        if RELEASE < (11,):
            kind, _, layouts = layouts.partition(":")
            if kind not in TYPES:
                refuse(f"Invalid DataType {kind}")
        if unknown := set(layouts.split("+")) - set(LAYOUTS):
            refuse(f"Invalid TensorFormat {unknown.pop()}")
        tensor.allowed_formats = sum(1 << int(getattr(trt.TensorFormat, LAYOUTS[one])) for one in layouts.split("+"))


def check_names(flags, inputs, layers):
    tensors = {*inputs, *(layer.get_output(at).name for layer in layers for at in range(layer.num_outputs))}
    for pattern, precision in pairs(flags.get("--layerPrecisions", "")).items():
        if precision not in TYPES:
            refuse(f"Invalid DataType {precision}")
        if not fnmatch.filter([layer.name for layer in layers], pattern):
            refuse(f"no layer {pattern}")
    marked = [*filter(None, flags.get("--markDebug", "").split(","))]
    if os.path.exists(flags.get("--calib", "")):
        marked += [line.rpartition(":")[0] for line in Path(flags["--calib"]).read_text().splitlines()[1:]]
    if stale := set(marked) - tensors:
        refuse(f"no tensor {stale}")
    for path in [*pairs(flags.get("--loadInputs", "")).values(), *filter(None, [flags.get("--plugins")])]:
        if not os.path.isfile(path):
            refuse(f"Cannot open file {path}")


def dimensions(text):
    return [] if text == "scalar" else [int(size) for size in text.split("x")]


def ranges_of(flags, dynamic):
    """A shape flag that is left out is filled in whole. An input that only one of them lacks has rank 0 there."""
    low, usual, high, running = (
        pairs(flags.get(f"--{name}", "")) for name in ("minShapes", "optShapes", "maxShapes", "shapes")
    )
    if stale := {*low, *usual, *high, *running} - set(dynamic):
        refuse(f"Static model does not take explicit shapes, or cannot find input tensor {stale}")
    usual = usual or high or low
    points, ranges = (low or usual, usual, high or usual), {}
    for name, tensor in dynamic.items():
        if any(name in point for point in points):
            ranges[name] = [dimensions(point.get(name, "scalar")) for point in points]
        else:
            ranges[name] = [dimensions(running.get(name, "x".join(str(abs(size)) for size in tensor.shape) or "1"))] * 3
        if len({len(shape) for shape in ranges[name]}) > 1:
            refuse("Error in set dimensions to profile")
    return ranges


def main():
    if "--help" in sys.argv:
        print(f"&&&& RUNNING TensorRT.trtexec [TensorRT v{CODE}] # trtexec --help", *SWITCHES, *VALUED, sep="\n")
        return
    flags = read_flags()
    for name in ("--saveEngine", "--timingCacheFile", "--exportProfile"):
        if name in flags:
            Path(flags[name]).write_text("written by a trial")
    logger = trt.Logger(trt.Logger.VERBOSE if "--verbose" in flags else trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    parsed = trt.OnnxParser(network, logger).parse_from_file(flags["--onnx"])
    print("[I] Finished parsing network model. Parse time: 0.01", flush=True)
    if not parsed:
        finish("failed", 1)
    inputs = {tensor.name: tensor for tensor in map(network.get_input, range(network.num_inputs))}
    outputs = list(map(network.get_output, range(network.num_outputs)))
    for flag, tensors in (("--inputIOFormats", list(inputs.values())), ("--outputIOFormats", outputs)):
        if flag in flags:
            apply_formats(flag, flags[flag], tensors)
    check_names(flags, inputs, list(map(network.get_layer, range(network.num_layers))))
    dynamic = {name: tensor for name, tensor in inputs.items() if -1 in tuple(tensor.shape) or tensor.is_shape_tensor}
    if ranges := ranges_of(flags, dynamic):
        profile = builder.create_optimization_profile()
        for name, shapes in ranges.items():
            (profile.set_shape_input if dynamic[name].is_shape_tensor else profile.set_shape)(name, *shapes)
        config.add_optimization_profile(profile)
    print(SURVIVED, flush=True)
    if builder.build_serialized_network(network, config) is None:
        print("[E] Engine set up failed")
        finish("failed", 1)
    print("[I] Engine built in 0.1 sec.")
    if flags.keys() & {"--skipInference", "--buildOnly"}:
        finish("built", 0)
    for name, text in pairs(flags.get("--shapes", "")).items():
        if not all(low <= size <= high for low, size, high in zip(ranges[name][0], dimensions(text), ranges[name][2])):
            refuse("Inference set up failed")
    finish("ran inference", 0)


main()
