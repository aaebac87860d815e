"""Verdicts that set the model's fault apart from the machine's, the device's and the program's own."""

import pytest

import reducer
from tests.support import chain, operators, parse, script

ASSERTION = "[E] Error[2]: [graph.cpp::getDefinition::356] Error Code 2: Internal Error (Assertion mIndex >= 0 failed.)"
NO_MEMORY = "[E] Error[1]: [defaultAllocator.cpp::allocate::20] Error Code 1: Cuda Runtime (out of memory)"
DLA = """
import sys, onnx
graph = onnx.load(sys.argv[1]).graph
is_dynamic = any(dim.dim_param for dim in graph.input[0].type.tensor_type.shape.dim) and "x:2" in sys.argv[2]
if is_dynamic or any(node.op_type not in ("Relu", "Sigmoid", "Tanh", "Identity") for node in graph.node):
    sys.exit("[E] Error[4]: [network.cpp::validate::2789] Error Code 4: Internal Error (DLA validation failed)")
"""


@pytest.mark.slow
@pytest.mark.parametrize("batch", ["1", "N"])
def test_a_layer_that_a_dla_lacks_is_the_model_s_fault(tmp_path, batch):
    model = parse(f"g (float[{batch},4] x) => (float[{batch},4] y) {{ a = Relu (x)  b = Erf (a)  y = Tanh (b) }}")
    command = [script(tmp_path / "app", DLA), "{}", "{maxShapes}"]
    assert operators(reducer.reduce(model, command=command, flags="--shapes=x:1x4").model) == ["Erf"]


@pytest.mark.parametrize(
    ("words", "on"),
    [
        ("ERROR: internal error in my_converter: the table is full", "unknown"),
        ("ERROR: my_converter does not support this", "unknown"),
        (ASSERTION, "builder"),
    ],
)
def test_a_program_s_own_words_are_not_the_builder_s(words, on):
    result = reducer.reduce(chain(3, {1: "Erf"}, (2,)), oracle=lambda model: "Erf" in operators(model) and words)
    assert result.report["blame"]["on"] == on


@pytest.mark.parametrize("of_the_machine", [True, False])
def test_a_fault_during_a_fix_is_the_machine_s_if_a_trivial_model_meets_it_too(tmp_path, monkeypatch, of_the_machine):
    def oracle(model):
        is_short = (tmp_path / "repro.zip").exists() if of_the_machine else "ArgMax" in operators(model)
        return NO_MEMORY if is_short else "Hardmax" in operators(model) and ASSERTION

    monkeypatch.setattr("reducer.runner.runner.RETRY_PAUSES", ())
    model = chain(3, {1: "Hardmax"}, (2, 4))
    if of_the_machine:
        with pytest.raises(reducer.MachineError, match=r"out of memory.*\n.*The repro is saved"):
            reducer.reduce(model, oracle=oracle, fix=True, output=tmp_path)
    else:
        assert "out of memory" in str(reducer.reduce(model, oracle=oracle, fix=True, output=tmp_path).report["fix"])
