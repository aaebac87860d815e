"""Models and runners that many tests share."""

import atexit
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from oracles.backends.backend import Traits
from oracles.control import control_model
from oracles.hosting.job import Job
from oracles.profile import POINTS, Range
from reducer.graph import walk
from reducer.graph.start import first_case, fit_profile
from reducer.graph.weights import Store
from reducer.report.display import Display
from reducer.rewrites.analysis import Surroundings
from reducer.runner.journal import Journal, read_records
from reducer.runner.reference import HostedReference
from reducer.settings import Settings
from reducer.stages.load import load

ROOT = Path(__file__).parents[1]
STANDINS = ROOT / "tests" / "standins"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared material is absent")
WITHOUT_RULES = str(ROOT / "benchmarks" / "without_rules.py")
REDUCE = [sys.executable, "-m", "reducer"]
ONEHOT = "must be a build time constant"
PROFILE = ["--minShapes=x:2x1", "--optShapes=x:2x2", "--maxShapes=x:2x4"]


def parse(text, opset=19):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


def failing_model():
    """TensorRT-RTX fails on a Hardmax along a dynamic dimension."""
    return parse(
        """g (float[2,N] x, float[2,1] bias) => (float[2,N] y, float[2,N] z) <float[1] w = {0.731}> {
            [scale] a = Mul (x, w)
            [shift] b = Add (a, bias)
            [culprit] c = Hardmax (b)
            [after] d = Neg (c)
            [last] y = Exp (d)
            [aside] z = Sin (a)
        }"""
    )


def flags_for(shapes):
    """trtexec's flags for these shapes, at min, opt and max."""
    return [f"--{point}Shapes={shape}" for point, shape in zip(POINTS, shapes)]


def real_failure(name):
    """A model of tests/models, with the flags and the error's text that its comments give."""
    text = (ROOT / "tests" / "models" / f"{name}.onnxtxt").read_text()
    profile = re.search(r"profile.*: (\w+) (\S+)", text)
    shapes = [f"{profile[1]}:{shape}" for shape in profile[2].split(":")] if profile else []
    return onnx.parser.parse_model(text), flags_for(shapes), re.search(r"# with: (.*)", text)[1]


def chain(count, planted=None, dims=("N", 4)):
    """Relu nodes in a row, with other operators at the planted positions."""
    names = ["x", *(f"link{at}" for at in range(count))]
    nodes = [
        helper.make_node((planted or {}).get(at, "Relu"), [names[at]], [names[at + 1]], f"step{at}")
        for at in range(count)
    ]
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)] for name in (names[0], names[-1])]
    return helper.make_model(
        helper.make_graph(nodes, "chain", *ports), ir_version=10, opset_imports=[helper.make_opsetid("", 19)]
    )


def operators(model):
    return sorted(node.op_type for node in walk.all_nodes(model) if node.op_type != "Constant")


def holds(*kinds):
    """An oracle that fails while all these operators are present."""
    return lambda model: set(kinds) <= set(operators(model))


def saved(model, folder, name="net.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def cli(*words, cwd, env=None, **options):
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        [*REDUCE, *map(str, words)], cwd=cwd, env=environment, capture_output=True, text=True, **options
    )


def report(folder):
    return json.loads((folder / "report.json").read_text())


def records_of(folder):
    data = (folder / "journal.jsonl").read_bytes()
    return read_records(data, json.loads(data.splitlines()[0])["run"])


def script(path, source):
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)
    return path


def source_job(source, **options):
    """A job that runs Python source, which may call `note` and read `model`."""
    return Job("tests.standins.any_source:run", {"source": source}, **options)


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)


def assert_sound(model, settings):
    """Valid, and runs in onnxruntime at every point of the profile in a report."""
    import onnxruntime

    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for point in ("min", "opt", "max"):
        feeds = {}
        for value in walk.real_inputs(model.graph):
            shape = settings["shapes"].get(value.name, {}).get(point, walk.dimensions(value))
            items = settings["shape_values"].get(value.name, {}).get(point, 1)
            array = np.resize(items, shape).astype(
                helper.tensor_dtype_to_np_dtype(walk.tensor_type(value.type).elem_type)
            )
            feeds[value.name] = [array, array] if value.type.HasField("sequence_type") else array
        session.run(None, feeds)


@functools.cache
def shared_reference():
    """One for the whole test process, with a journal that is never written."""
    folder = tempfile.TemporaryDirectory()
    opened = HostedReference(1, Store(Path(folder.name)), Journal(Path(folder.name, "journal"), ""))
    atexit.register(folder.cleanup)
    atexit.register(opened.close)
    return opened


def surroundings(ranged=(), note=pytest.fail, **traits):
    reference = shared_reference()
    return Surroundings(reference.store, reference, Traits("a builder", "", **traits), frozenset(ranged), note)


def case_of(model, *typed, flags=()):
    """The first case of a model, or of ONNX text, under profiles given as {input: (min, opt, max)}."""
    model = parse(model) if isinstance(model, str) else model
    profiles = [{name: Range(*span) for name, span in one.items()} for one in typed or [{}]]
    return first_case(model, tuple(fit_profile(model, one, lambda _: None) for one in profiles), flags)


@contextmanager
def loaded_runner(folder):
    """A runner for the builder at hand, as a run sets it up."""
    with load(control_model(), Settings(output=folder), Display()) as loaded:
        loaded.output.begin(loaded.runner.journal, Display())
        yield loaded.runner
