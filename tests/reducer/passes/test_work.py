"""The work of an edit grows with the model, not with its square."""

import pytest

import reducer
from reducer.graph import walk
from tests.support import parse


def elements_visited(count, monkeypatch):
    """How many list entries a reduction looks at while it deletes, with a trigger that is spread over a chain."""
    lines = [f"v{at + 1} = Relu (v{at})" for at in range(count)]
    model = parse(f"g (float[4] v0) => (float[4] v{count}) {{ {' '.join(lines)} }}")
    for at in (count // 7, count // 2, count * 9 // 10):
        model.graph.node[at].doc_string = "Mark"  # no hint leads to these
    visited, retain = [], walk.retain

    def counting(field, wanted):
        visited.append(len(field))
        retain(field, wanted)

    with monkeypatch.context() as patch:
        patch.setattr(walk, "retain", counting)
        result = reducer.reduce(model, oracle=lambda m: m.SerializeToString().count(b"Mark") == 3)
    assert result.report["nodes"] == 3
    return sum(visited)


@pytest.mark.slow
def test_removing_many_nodes_does_not_scan_the_graph_for_each(monkeypatch):
    assert elements_visited(1000, monkeypatch) < 20 * elements_visited(100, monkeypatch)
