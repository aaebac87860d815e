"""A stand-in for trtexec 10: it enforces the grammar of NVIDIA's sampleOptions.cpp, then calls the real builder.

Every command line is appended to the file named by STANDIN_LOG, with how it was received.
"""

import fnmatch
import json
import os
import sys
from pathlib import Path

import tensorrt_rtx as trt

SWITCHES = {"--fp16", "--int8", "--verbose", "--skipInference", "--noTF32", "--vendorSwitch"}
VALUED = {
    *("--onnx", "--minShapes", "--optShapes", "--maxShapes", "--shapes", "--inputIOFormats", "--outputIOFormats"),
    *(
        "--layerPrecisions",
        "--markDebug",
        "--calib",
        "--saveEngine",
        "--timingCacheFile",
        "--exportProfile",
        "--warmUp",
    ),
}


def finish(outcome, status):
    with open(os.environ["STANDIN_LOG"], "a") as log:
        log.write(json.dumps({"words": sys.argv[1:], "outcome": outcome}) + "\n")
    print(f"&&&& {'FAILED' if status else 'PASSED'} TensorRT.trtexec [TensorRT v100300] # trtexec")
    sys.exit(status)


def refuse(why):
    print(f"[E] {why}")
    finish(f"refused: {why}", 1)


def pairs(text):
    return {
        name.replace("'", ""): value for name, _, value in (item.rpartition(":") for item in text.split(",") if item)
    }


def main():
    if "--help" in sys.argv:
        print("&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --help", *SWITCHES, *VALUED, sep="\n")
        return
    flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
    for name, value in flags.items():
        if name not in SWITCHES | VALUED or bool(value) != (name in VALUED):
            refuse(f"Unknown option: {name}")
    for name in ("--saveEngine", "--timingCacheFile", "--exportProfile"):
        if name in flags:
            Path(flags[name]).write_text("written by a trial")
    logger = trt.Logger(trt.Logger.VERBOSE if "--verbose" in flags else trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    if not trt.OnnxParser(network, logger).parse_from_file(flags["--onnx"]):
        finish("failed", 1)
    inputs = {tensor.name: tensor for tensor in map(network.get_input, range(network.num_inputs))}
    layers = list(map(network.get_layer, range(network.num_layers)))
    tensors = {*inputs, *(layer.get_output(at).name for layer in layers for at in range(layer.num_outputs))}
    for name, count in (("--inputIOFormats", network.num_inputs), ("--outputIOFormats", network.num_outputs)):
        if name in flags and len(flags[name].split(",")) not in (1, count):
            refuse(f"The number of {name} must match the network's")
    for pattern in pairs(flags.get("--layerPrecisions", "")):
        if not fnmatch.filter([layer.name for layer in layers], pattern):
            refuse(f"no layer {pattern}")
    marked = [*filter(None, flags.get("--markDebug", "").split(","))]
    if "--calib" in flags:
        marked += [line.rpartition(":")[0] for line in Path(flags["--calib"]).read_text().splitlines()[1:]]
    if stale := set(marked) - tensors:
        refuse(f"no tensor {stale}")
    points = [pairs(flags.get(name, "")) for name in ("--minShapes", "--optShapes", "--maxShapes", "--shapes")]
    dynamic = {name: tensor for name, tensor in inputs.items() if -1 in tuple(tensor.shape) or tensor.is_shape_tensor}
    if stale := {name for point in points for name in point} - set(dynamic):
        refuse(f"Static model does not take explicit shapes, or cannot find input tensor {stale}")
    if dynamic:
        profile = builder.create_optimization_profile()
        for name, tensor in dynamic.items():
            default = "x".join(str(abs(size)) for size in tensor.shape) or "1"
            shapes = [[int(size) for size in point.get(name, default).split("x")] for point in points[:3]]
            (profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape)(name, *shapes)
        config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is None:
        print("[E] Engine set up failed")
        finish("failed", 1)
    print("[I] Engine built in 0.1 sec.")
    finish("built" if "--skipInference" in flags else "ran inference", 0)


main()
