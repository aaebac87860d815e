"""An earlier result stays until a rerun has one of its own."""

import pytest

import reducer
from tests.support import chain, holds, operators

pytestmark = pytest.mark.slow

MODEL = chain(4, {1: "Tanh", 3: "Sin"}, (2,))


def contents(folder):
    return {
        path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name != "journal.jsonl"
    }


def failing_then(calls, afterwards):
    count = iter(range(10**6))
    return lambda model: holds("Sin")(model) if next(count) < calls else afterwards()


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def first(tmp_path):
    reducer.reduce(MODEL, oracle=holds("Tanh"), output=tmp_path)
    return contents(tmp_path)


def test_a_rerun_that_cannot_confirm(first, tmp_path):
    with pytest.raises(reducer.NotReproduced, match=r"unfinished\.onnx"):
        reducer.reduce(MODEL, oracle=failing_then(1, lambda: False), output=tmp_path)
    assert first.items() <= contents(tmp_path).items()


def test_an_interrupted_rerun_and_then_a_whole_one(first, tmp_path):
    stopped = reducer.reduce(MODEL, oracle=failing_then(3, interrupt), output=tmp_path)
    assert stopped.interrupted and "Sin" in operators(stopped.model)
    assert first.items() <= contents(tmp_path).items()
    assert operators(reducer.reduce(MODEL, oracle=holds("Sin"), output=tmp_path).model) == ["Sin"]
    assert set(contents(tmp_path)) == set(first)
