"""A backend whose answers a test writes."""

import onnx

from oracles.backends.backend import Recipe, Traits
from oracles.observation import Observation

FAILURE = "[E] [a.cpp::f::1] Error Code 2: Internal Error (Assertion size > 0 failed. it broke)"


def failed(**facts):
    return Observation(1, FAILURE, **facts)


class Scripted:
    def __init__(self, answer, in_script=None, **traits):
        """Each function takes the model and the request, and gives the observation."""
        self.answer, self.in_script = answer, in_script or answer
        self.traits = Traits("a scripted builder", "scripted", **traits)
        self.requests = []

    def observe(self, request, cancel, fresh=False):
        self.requests.append(request)
        return self.answer(onnx.load_from_string(request.model), request)

    def recipe(self, request):
        return Recipe("pass\n")

    def rehearse(self, recipe, request):
        return self.in_script(onnx.load_from_string(request.model), request)

    def environment(self):
        return {}
