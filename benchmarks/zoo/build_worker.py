"""Build one model with TensorRT's Python API, as a user's script would.

    build_worker.py MODULE MODEL JOB

JOB is JSON with `shapes`, `shape_values` and `flags`. The exit status is 0 if there is an engine.
"""

import importlib
import json
import sys

REFUSED, NOT_BUILT, NO_PROFILE = 11, 12, 13
REFUSAL = "The parser refused node "
POINTS = ("min", "opt", "max")
BUILDER_FLAGS = {"--fp16": "FP16", "--int8": "INT8"}
LEVEL = "--builderOptimizationLevel="


def build(module: str, model: str, job: dict) -> int:
    trt = importlib.import_module(module)
    logger = trt.Logger(trt.Logger.INFO)
    builder = trt.Builder(logger)
    needs_explicit_batch = module == "tensorrt" and int(trt.__version__.split(".")[0]) < 10
    network = builder.create_network(int(needs_explicit_batch))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        for error in map(parser.get_error, range(parser.num_errors)):
            print(f"{REFUSAL}{error.node()} in {error.func()}: {' '.join(error.desc().split())}")
        return REFUSED
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for flag in job["flags"]:
        if flag.startswith(LEVEL):
            config.builder_optimization_level = int(flag.removeprefix(LEVEL))
        elif flag == "--noTF32":
            config.clear_flag(trt.BuilderFlag.TF32)
        else:
            config.set_flag(getattr(trt.BuilderFlag, BUILDER_FLAGS[flag]))
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor:
            spans, set_span = job["shape_values"], profile.set_shape_input
        elif -1 in tuple(tensor.shape):
            spans, set_span = job["shapes"], profile.set_shape
        else:
            continue
        if tensor.name not in spans:
            print(f"The profile lacks {tensor.name}")
            return NO_PROFILE
        set_span(tensor.name, *(spans[tensor.name][point] for point in POINTS))
    if job["shapes"] or job["shape_values"]:
        config.add_optimization_profile(profile)
    return NOT_BUILT if builder.build_serialized_network(network, config) is None else 0


if __name__ == "__main__":
    sys.exit(build(sys.argv[1], sys.argv[2], json.loads(sys.argv[3])))
