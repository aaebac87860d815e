"""Load an engine, and run it with Polygraphy's runner."""

import os
from typing import Any


def load_engine(trt: Any, runtime: Any, plan: Any) -> Any:
    if hasattr(runtime, "engine_host_code_allowed"):  # the plan was just built, or is one that the user named
        runtime.engine_host_code_allowed = True
    engine = plan if isinstance(plan, trt.ICudaEngine) else runtime.deserialize_cuda_engine(plan)
    if engine is None:
        raise SystemExit("[E] Could not deserialize engine")
    return engine


def run_engine(
    trt: Any, logger: Any, plan: Any, feed: Any, profile: int = 0, loaded: Any = lambda: None, timed: int = 0
) -> Any:
    """Polygraphy's runner sets dynamic shapes and shape tensors, and allocates outputs whose size depends on data.

    The shortest of the `timed` further runs is printed as trtexec prints it.
    """
    runtime = trt.Runtime(logger)
    engine = load_engine(trt, runtime, plan)
    os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = "1" if trt.__name__ == "tensorrt_rtx" else "0"
    from polygraphy.backend.trt import TrtRunner

    with TrtRunner(engine, **({"optimization_profile": profile} if profile else {})) as runner:
        loaded()
        # The engine drops inputs that nothing reads, and may take int32 for int64.
        types = {name: about.dtype.name for name, about in runner.get_input_metadata().items()}
        typed = {name: feed[name].astype(dtype) for name, dtype in types.items()}
        outputs = {name: array.copy() for name, array in runner.infer(typed).items()}
        times = []
        for _ in range(timed):
            runner.infer(typed)
            times.append(runner.last_inference_time())
        if times:
            print("Latency: min = %g ms" % (1000 * min(times)))
        return outputs
