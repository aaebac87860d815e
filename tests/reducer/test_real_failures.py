"""Small graphs that really fail in TensorRT-RTX 1.7. Each file's comments say how."""

import re

import onnx
import pytest

import reducer
from tests.support import ROOT, chain, operators

MODELS = [path for path in sorted((ROOT / "tests" / "models").glob("*.onnxtxt")) if "hang" not in path.stem]


def load(path):
    text = path.read_text()
    profile = re.search(r"profile.*: (\w+) (\S+)", text)
    flags = (
        [f"--{point}Shapes={profile[1]}:{shape}" for point, shape in zip(("min", "opt", "max"), profile[2].split(":"))]
        if profile
        else []
    )
    return onnx.parser.parse_model(text), flags, re.search(r"# with: (.*)", text)[1]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_failure_survives(path):
    model, flags, text = load(path)
    result = reducer.reduce(model, None if text == "SIGSEGV" else text, flags=flags)
    assert text in result.signature.message
    assert result.status == "minimal" and result.report["repro"] == "it showed this failure"
    assert len(operators(result.model)) <= len(operators(model))
    onnx.checker.check_model(result.model, full_check=True)


def test_a_hang_is_confirmed_at_three_times_the_limit():
    gru, _, _ = load(ROOT / "tests" / "models" / "gru-hang.onnxtxt")
    front = chain(6, dims=(8, 1, 2))
    model = onnx.compose.merge_models(front, onnx.compose.add_prefix(gru, "gru_"), [("link5", "gru_x")])
    result = reducer.reduce(model, timeout=1)
    assert (result.signature.kind, operators(result.model), result.report["confirmed"]) == ("hang", ["GRU"], True)
