"""A finished fix is never deleted before its successor exists."""

import onnx
import pytest

import reducer
from tests.support import chain, holds, operators, saved

FAILING = {2: "Hardmax", 4: "Erf"}


def fixed_in(folder, model, oracle=None, **options):
    return reducer.reduce(model, oracle=oracle or holds("Hardmax"), output=folder, **{"fix": True, **options})


@pytest.fixture
def earlier(tmp_path):
    """A model, a folder that holds its fix, and that file's bytes."""
    model, folder = saved(chain(6, FAILING, (2, 4)), tmp_path), tmp_path / "out"
    fixed_in(folder, model)
    return model, folder, (folder / "fixed" / "model.onnx").read_bytes()


def test_it_outlasts_a_run_without_fix_and_is_no_part_of_that_result(earlier, tmp_path):
    model, folder, before = earlier
    result = fixed_in(folder, model, fix=False)
    assert (folder / "fixed" / "model.onnx").read_bytes() == before
    assert result.fixed is None and result._inherited == ("fixed",)
    assert not (result.save(tmp_path / "copy") / "fixed").exists()


def test_it_outlasts_an_interrupt_while_the_next_is_confirmed(earlier):
    def interrupting(model):
        if "ArgMax" in operators(model):
            raise KeyboardInterrupt
        return holds("Hardmax")(model)

    model, folder, before = earlier
    assert fixed_in(folder, model, interrupting).interrupted
    assert (folder / "fixed" / "model.onnx").read_bytes() == before and not (folder / "unchecked").exists()


def test_a_successor_replaces_it(earlier, tmp_path):
    _, folder, _ = earlier
    result = fixed_in(folder, saved(chain(3, {1: "Hardmax"}, (2, 4)), tmp_path, "other.onnx"))
    assert "Erf" not in operators(onnx.load(folder / "fixed" / "model.onnx")) and result._inherited == ()


def test_save_refuses_to_delete_its_input_and_keeps_a_fix_that_it_does_not_replace(earlier):
    model, folder, before = earlier
    with pytest.raises(reducer.UsageError, match="is a result in"):
        reducer.reduce(folder / "fixed" / "model.onnx", oracle=holds("Erf")).save(folder)
    reducer.reduce(model, oracle=holds("Erf")).save(folder)
    assert operators(onnx.load(folder / "model.onnx")) == ["Erf"]
    assert (folder / "fixed" / "model.onnx").read_bytes() == before
