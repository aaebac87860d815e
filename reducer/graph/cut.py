"""Keep some of the main graph's nodes, and repair the cuts."""

from collections.abc import Collection

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.graph.facts import Facts
from reducer.graph.index import layers


def with_computations(case: Case, chosen: Collection[int]) -> set[int]:
    """`chosen`, with the computations of shapes and weights that it reads, and without those that it doesn't."""
    index = case.index
    # A computation that ends the graph is there for its own sake.
    keep = {at for at in chosen if at not in index.computations or at not in index.children} or set(chosen)
    return keep.union(*layers(index.to_computations, keep))


def extract(case: Case, chosen: Collection[int], facts: Facts) -> Case:
    """What was read from a removed node is supplied, and what only removed nodes read becomes an output."""
    index, draft = case.index, Draft(case, facts)
    keep = set(chosen)
    keep.update([at for child in chosen for at in index.parents[child] if index.top[at].op_type == "Constant"])
    order = sorted(keep)
    del draft.graph.node[:]
    draft.graph.node.extend(index.top[at] for at in order)
    read = dict.fromkeys(name for at in order for name in index.reads[at])
    for name in read:
        if name in index.position and index.position[name] not in keep:
            draft.supply(name)
    outputs = draft.graph.output
    walk.retain(outputs, [index.position.get(value.name) in keep for value in outputs])
    listed = {value.name for value in outputs}
    for at in order:
        for name in index.top[at].output:
            if name not in read and name not in listed and index.uses[name]:
                outputs.add(name=name, type=draft.fact(name).promised())
    if not outputs and order:  # only dead nodes were chosen
        name = next(filter(None, index.top[order[-1]].output), "")
        outputs.add(name=name, type=draft.fact(name).promised())
    return draft.finish(reshaped=False)
