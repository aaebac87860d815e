"""The time and the memory of one run in onnxruntime."""

import pickle
import time
from typing import List

import onnxruntime

from . import processes
from .inputs import feed_of
from .task import Task

MOST_RUNS, ENOUGH_SECONDS = 7, 0.5


def measure(task: Task) -> None:
    """On inputs.pickle. One thread's time depends little on what else the machine is doing."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(task.model, options, providers=["CPUExecutionProvider"])
    task.note(loaded=True)
    with open("inputs.pickle", "rb") as given:
        feed = feed_of(pickle.load(given))
    before = processes.forget_peak()
    times: List[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        started = time.process_time()
        session.run(None, feed)
        times.append(time.process_time() - started)
        if len(times) == 1:
            peak = processes.peak_bytes()
    task.note(seconds=min(times), memory=None if before is None or peak is None else max(0, peak - before))
