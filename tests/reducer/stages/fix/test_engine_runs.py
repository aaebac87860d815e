from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from oracles.comparison import Tolerance
from oracles.measure import measure
from oracles.observation import Observation
from oracles.request import Request, Weights
from oracles.sample import Sample
from reducer.graph.case import Case
from reducer.stages.fix.engine_runs import _OneEngine
from reducer.stages.watcher import Watcher
from tests.support import parse


def test_a_fault_of_the_machine_in_the_second_build_leaves_the_first_comparison():
    sample = Sample({}, Tolerance(0.01, 0.01))
    case = replace(Case(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")), sample=sample)
    slightly_off = measure({"y": np.ones(1)}, {"y": np.full(1, 1.1)}, sample.tolerance)
    builds = [
        Observation(0, "", comparison=slightly_off, reused=True),
        Observation(1, "[E] Cuda Runtime (out of memory)"),
    ]
    runner = SimpleNamespace(
        build=lambda *_, **__: builds.pop(0), limits=SimpleNamespace(timeout=None), traits=SimpleNamespace(opaque=False)
    )
    saved = Request(b"", Weights(), case.inputs, case.outputs, case.profiles)
    ran = _OneEngine(saved, runner, Watcher()).run("opt", case)
    assert not builds and (ran.is_right, ran.comparison) == (False, slightly_off)
