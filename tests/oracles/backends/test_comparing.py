"""A new backend needs no Subject of its own until it is to hand back outputs."""

import pytest

from oracles.backends.backend import Traits
from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.function import FunctionSubject
from oracles.backends.function import FunctionBackend
from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.observation import Observation
from oracles.request import Request, Weights
from oracles.sample import Sample


class OnlyBuilds:
    traits = Traits("a new builder", "new")

    def observe(self, request, cancel, fresh=False):
        return Observation(0, "built")


def test_a_subclass_has_the_subject_of_its_base():
    class Counting(FunctionBackend):
        pass

    assert type(Comparing(Counting(lambda model: True, 1)).subject) is FunctionSubject


def test_a_backend_without_one_builds_but_is_refused_for_comparing():
    comparing = Comparing(OnlyBuilds())
    assert comparing.observe(Request(b"", Weights(), (), ()), None).output == "built"
    with pytest.raises(UsageError, match="a new builder hands back no outputs"):
        comparing.observe(Request(b"", Weights(), (), (), sample=Sample({}, Tolerance(0, 0))), None)
