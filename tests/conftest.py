import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["REDUCE_STRICT"] = "1"  # a fault in a pass or a rule ends the run, here and in every subprocess
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def model(tmp_path):
    """The path of a small model that really fails."""
    from tests.support import failing_model, saved

    return saved(failing_model(), tmp_path)


@pytest.fixture
def reference():
    from tests.support import shared_reference

    return shared_reference()


@pytest.fixture
def runner_of(tmp_path, reference):
    """Makes a runner for a backend or a predicate, with a journal that is never written."""
    from oracles.backends.function import FunctionBackend
    from reducer.graph.weights import Store
    from reducer.runner.journal import Journal
    from reducer.runner.runner import Runner

    made = []

    def make(backend, **options):
        backend = FunctionBackend(backend, 1) if callable(backend) else backend
        made.append(Runner(backend, Store(tmp_path / "store"), Journal(tmp_path / "journal", ""), reference, **options))
        return made[-1]

    yield make
    for runner in made:
        runner.close()


def pytest_addoption(parser):
    parser.addoption("--instances", type=int, default=4, help="random instances of each rule in the differential test")
    parser.addoption("--checked", type=int, default=1, help="those of them that are checked, and then broken")
