"""Build fixed models with Polygraphy, and compare each engine with its original in onnxruntime, at min, opt and max.

    python judge_engines.py '{"NAME": ["ORIGINAL", "FIXED", ["--int8", "--minShapes=x:1x8", ...]], ...}'

The inputs are of float32. It imports nothing of `reduce`, and prints a line for each: VERDICT NAME words.
"""

import json
import sys

import numpy as np
import onnxruntime
from polygraphy.backend.trt import CreateConfig, EngineFromNetwork, NetworkFromOnnxPath, Profile, TrtRunner
from polygraphy.exception import PolygraphyException

POINTS = ("min", "opt", "max")
TOLERANCE = 0.01  # of the largest expected value


def shapes_at(point: str, flags: list[str]) -> dict[str, list[int]]:
    given = [flag.partition("=")[2] for flag in flags if flag.startswith(f"--{point}Shapes=")]
    specs = (spec.rpartition(":") for listed in given for spec in listed.split(","))
    return {name: list(map(int, sizes.split("x"))) for name, _, sizes in specs}


def largest_difference(original: str, fixed: str, flags: list[str]) -> float:
    points, profile = [shapes_at(point, flags) for point in POINTS], Profile()
    for name in points[0]:
        profile.add(name, *(shapes[name] for shapes in points))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(original, options)
    config, random, shares = CreateConfig(int8="--int8" in flags, profiles=[profile]), np.random.default_rng(0), []
    with TrtRunner(EngineFromNetwork(NetworkFromOnnxPath(fixed), config)) as runner:
        for shapes in points:
            feed = {
                x.name: random.standard_normal(shapes.get(x.name, x.shape), np.float32) for x in session.get_inputs()
            }
            found = runner.infer(feed)
            for port, want in zip(session.get_outputs(), session.run(None, feed)):
                got = found[port.name]
                shares.append(np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf)
    return float(np.max(shares))


if __name__ == "__main__":
    for name, job in json.loads(sys.argv[1]).items():
        try:
            share = largest_difference(*job)
            verdict = f"{'right' if share <= TOLERANCE else 'WRONG'}, within {share:.1g}"
        except PolygraphyException as error:
            verdict = f"WRONG: {' '.join(str(error).split())[:200]}"
        print(f"\nVERDICT {name} {verdict}", flush=True)
