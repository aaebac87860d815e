"""A stand-in for the part of trtexec that runs an engine, over the stand-in engine beside it.

STANDIN_TRTEXEC is its release, by default 10.3.0. As the real one does, it refuses a flag twice, wants raw files of
just the right size, runs at the opt shapes unless `--shapes` is given, and writes six digits and C++'s words for values
that are not finite. So too by release: quotes stay in a name before 8.4, int64 is int32 before 9, a uint8 is written as
a raw byte before 10.16, and from 10.4 to 11.1 a remark precedes values whose number depends on data.
"""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import tensorrt as trt

RELEASE = tuple(map(int, os.environ.get("STANDIN_TRTEXEC", "10.3.0").split(".")))
BANNER = "TensorRT.trtexec [TensorRT v%s] # trtexec" % ("%d%d%02d" if RELEASE < (10,) else "%d%02d%02d") % RELEASE
SWITCHES = {"--fp16", "--verbose", "--skipInference"}
VALUED = {
    *("--onnx", "--minShapes", "--optShapes", "--maxShapes", "--shapes", "--loadInputs", "--exportOutput"),
    *("--iterations", "--duration", "--warmUp", "--saveEngine"),
    *(("--precisionConstraints", "--layerPrecisions") if RELEASE >= (8, 4) else ()),
    *(("--timingCacheFile",) if "STANDIN_LOTTERY" in os.environ else ()),
}


def refuse(why):
    sys.exit(f"[E] {why}\n&&&& FAILED {BANNER}")


def pairs(text, quotes="'"):
    return {name.strip(quotes): value for name, _, value in (item.rpartition(":") for item in text.split(",") if item)}


def exported(name, array, depends_on_data):
    shape, remark = "x".join(map(str, array.shape)), ""
    if depends_on_data and (10, 4) <= RELEASE < (11, 2):
        shape, remark = "x".join(["-1"] * array.ndim), f"Final shape is {shape} reported by the output allocator.\n"
    is_raw = array.dtype == np.uint8 and RELEASE < (10, 16)
    values = ", ".join(chr(value) if is_raw else f"{value:g}" for value in array.flat)
    return f'  {{ "name" : "{name}"\n  , "dimensions" : "{shape}"\n  , "values" : [ {remark}{values} ]\n  }}'


def main():
    if "--help" in sys.argv:
        return print(f"&&&& RUNNING {BANNER} --help", *SWITCHES, *VALUED, sep="\n")
    flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
    if len(flags) < len(sys.argv) - 1 or any(name not in (VALUED if flags[name] else SWITCHES) for name in flags):
        refuse("Unknown option")
    builder = trt.Builder(None)
    network, config, profile = builder.create_network(0), builder.create_builder_config(), trt.Profile()
    if not trt.OnnxParser(network, None).parse_from_file(flags["--onnx"]):
        refuse("Failed to parse onnx file")
    if "--fp16" in flags:
        config.set_flag(trt.BuilderFlag.FP16)
    if flags.get("--precisionConstraints") == "prefer":
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in network.layers if pairs(flags.get("--layerPrecisions", "")) == {"*": "fp16"} else ():
            layer.precision = trt.float16
    if cache := flags.get("--timingCacheFile"):
        known = Path(cache).read_bytes() if os.path.exists(cache) else b""
        config.set_timing_cache(config.create_timing_cache(known), False)
    low, usual, high, running = (
        {name: tuple(map(int, shape.split("x"))) for name, shape in pairs(flags.get(flag, "")).items()}
        for flag in ("--minShapes", "--optShapes", "--maxShapes", "--shapes")
    )
    for name in usual:
        profile.set_shape(name, low[name], usual[name], high[name])
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if cache:
        Path(cache).write_bytes(config.timings.serialize())
    if "--saveEngine" in flags:
        with open(flags["--saveEngine"], "wb") as file:
            file.write(plan)
    engine = trt.ICudaEngine(*pickle.loads(plan))
    if "--skipInference" in flags:
        return None
    files, feed = pairs(flags.get("--loadInputs", ""), "'" if RELEASE >= (8, 4) else ""), {}
    if stale := {*files, *running} - {one.name for one in network.inputs}:
        refuse(f"Cannot find input tensor with name {stale}")
    for one in network.inputs:
        given = {} if one.is_shape_tensor else usual | running
        shape = given.get(one.name, engine.get_tensor_shape(one.name))
        bound = trt.int32 if one.dtype is trt.int64 and RELEASE < (9,) else one.dtype
        values = np.fromfile(files[one.name], trt.NUMPY_TYPES[bound]).astype(trt.NUMPY_TYPES[one.dtype])
        if values.size != np.prod(shape):
            refuse(f"Unexpected file size for input file: {files[one.name]}")
        feed[one.name] = values.reshape(shape)
    found = {node.output[0] for node in network.model.graph.node if node.op_type == "NonZero"}
    with np.errstate(all="ignore"):
        listed = [exported(name, array, name in found) for name, array in engine.compute(feed).items()]
    with open(flags["--exportOutput"], "w", encoding="latin-1", newline="") as file:
        file.write("[\n" + "\n, ".join(listed) + "\n]\n")


main()
