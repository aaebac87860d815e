import numpy as np
import pytest

from reducer.rewrites.rules import embeddings
from tests.reducer.rewrites.support import assert_same, declines, parse
from tests.support import operators


def lookup(kind="uint8", scale="float s = {0.037}", zero=", z"):
    return parse(
        f"""g (int64[n] ids) => (float[n, 2] y) <{kind}[3, 2] table = {{0, 127, 9, 100, 55, 3}}, {scale}, {kind} z = {{77}}> {{
            rows = Gather(table, ids)  y = DequantizeLinear(rows, s{zero})
        }}"""
    )


@pytest.mark.parametrize("zero", [", z", ""])
@pytest.mark.parametrize("kind", ["uint8", "int8"])
def test_the_table_is_dequantized_first(kind, zero):
    feeds = [{"ids": np.array(ids, np.int64)} for ids in ([2, -1, 0, 0, 1], [])]
    assert operators(assert_same(embeddings.float_table, lookup(kind, zero=zero), *feeds)) == ["Gather"]


def test_a_scale_for_each_column_of_the_result_is_declined():
    assert declines(embeddings.float_table, lookup(scale="float[2] s = {1, 2}", zero=""))
