from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from oracles.backends.backend import Traits
from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.function import FunctionSubject
from oracles.backends.function import FunctionBackend
from oracles.backends.trtexec import TrtexecBackend
from oracles.binding import bind
from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.flags import known_flags
from oracles.observation import Observation
from oracles.profile import Profile, Range
from oracles.request import Port, Request, Weights
from oracles.sample import Sample
from tests.support import chain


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


def running(flags="", profiles=(Profile(),)):
    sample = Sample({"x": np.ones((5, 4), np.float32)}, Tolerance(0, 0), expected={"y": np.ones((5, 4), np.float32)})
    ports = {"inputs": (Port("x", "float32"),), "outputs": (Port("y", "float32"),)}
    bound = bind(known_flags(flags.split()), ["x"], ["y"])
    return Request(b"", profiles=profiles, flags=bound, sample=sample, **ports)


def test_trtexec_runs_the_profile_that_holds_the_values(api_of, trtexec, monkeypatch):
    monkeypatch.setenv("PATH", trtexec["PATH"])
    backend = Comparing(TrtexecBackend(api_of().pool, ["trtexec", "--onnx=net.onnx"]))
    profiles = tuple(Profile({"x": Range((low, 4), (low, 4), (low + 2, 4))}) for low in (1, 4))
    command = backend.recipe(running("--useProfile=0", profiles)).command
    assert [word for word in command if word.startswith("--useProfile")] == ["--useProfile=1"]


@pytest.mark.parametrize(("formats", "kept"), [("fp16:chw", True), ("fp16:chw16", False), ("int8:chw", False)])
def test_an_engine_runs_only_in_formats_that_values_can_be_given_in(api_of, formats, kept):
    script = Comparing(api_of("8.6.1")).recipe(running(f"--inputIOFormats={formats}")).script
    assert ("allowed_formats" in script) == kept


@pytest.mark.parametrize(("release", "profiles"), [("8.2.1", "[]"), ("8.6.1", "[{}]"), ("10.3.0", "[]")])
def test_a_static_engine_gets_a_profile_where_it_could_not_run_without(api_of, release, profiles):
    api, request = api_of(release), replace(running(), model=chain(1, dims=(5, 4)).SerializeToString())
    for seen in (api.observe(request, Event()), api.rehearse(api.recipe(request), request)):
        assert f'"profiles": {profiles}' in seen.output
    assert '"profiles": []' in api.observe(replace(request, sample=None), Event()).output
