"""A stand-in for the part of trtexec 10.3 that runs an engine, over the stand-in engine beside it.

As the real one does, it refuses a flag twice, wants raw files of just the right size, runs at the opt shapes unless
`--shapes` is given, and writes six digits and C++'s words for values that are not finite.
"""

import pickle
import sys

import numpy as np
import tensorrt as trt

SWITCHES = {"--fp16", "--verbose", "--skipInference"}
VALUED = {
    *("--onnx", "--minShapes", "--optShapes", "--maxShapes", "--shapes", "--loadInputs", "--exportOutput"),
    *("--iterations", "--duration", "--warmUp"),
}


def refuse(why):
    sys.exit(f"[E] {why}\n&&&& FAILED TensorRT.trtexec [TensorRT v100300] # trtexec")


def pairs(text):
    return {name.strip("'"): value for name, _, value in (item.rpartition(":") for item in text.split(",") if item)}


def main():
    if "--help" in sys.argv:
        return print("&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --help", *SWITCHES, *VALUED, sep="\n")
    flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
    if len(flags) < len(sys.argv) - 1 or any(name not in (VALUED if flags[name] else SWITCHES) for name in flags):
        refuse("Unknown option")
    builder = trt.Builder(None)
    network, config, profile = builder.create_network(0), builder.create_builder_config(), trt.Profile()
    if not trt.OnnxParser(network, None).parse_from_file(flags["--onnx"]):
        refuse("Failed to parse onnx file")
    if "--fp16" in flags:
        config.set_flag(trt.BuilderFlag.FP16)
    low, usual, high, running = (
        {name: tuple(map(int, shape.split("x"))) for name, shape in pairs(flags.get(flag, "")).items()}
        for flag in ("--minShapes", "--optShapes", "--maxShapes", "--shapes")
    )
    for name in usual:
        profile.set_shape(name, low[name], usual[name], high[name])
    config.add_optimization_profile(profile)
    engine = trt.ICudaEngine(*pickle.loads(builder.build_serialized_network(network, config)))
    if "--skipInference" in flags:
        return None
    files, feed = pairs(flags.get("--loadInputs", "")), {}
    if stale := {*files, *running} - {one.name for one in network.inputs}:
        refuse(f"Cannot find input tensor with name {stale}")
    for one in network.inputs:
        shape = (usual | running).get(one.name, engine.get_tensor_shape(one.name))
        values = np.fromfile(files[one.name], trt.NUMPY_TYPES[one.dtype])
        if values.size != np.prod(shape):
            refuse(f"Unexpected file size for input file: {files[one.name]}")
        feed[one.name] = values.reshape(shape)
    with np.errstate(all="ignore"):
        listed = [
            f'  {{ "name" : "{name}"\n  , "dimensions" : "{"x".join(map(str, array.shape))}"\n'
            f'  , "values" : [ {", ".join(f"{value:g}" for value in array.flat)} ]\n  }}'
            for name, array in engine.compute(feed).items()
        ]
    with open(flags["--exportOutput"], "w") as file:
        file.write("[\n" + "\n, ".join(listed) + "\n]\n")


main()
