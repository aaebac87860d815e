"""A model that rounds as a builder may, for the reference to run. It tells how far rounding alone moves the outputs."""

from dataclasses import replace

from onnx import NodeProto, TensorProto, helper

from reducer.graph import infer, walk
from reducer.graph.case import Case
from reducer.graph.draft import add_weight

FLOAT32_BITS = 24  # of its significand
TOO_LARGE = 1e30  # to be split without an overflow; such a value is a mask


def with_fewer_bits(case: Case, bits: int) -> Case:
    """Each float32 operand of the main graph keeps this many bits. Its range stays, so nothing overflows."""
    model, types = walk.copied(case.model), infer.types_of(infer.inferred(case.model))
    for name, value in (("@splitter", 2.0 ** (FLOAT32_BITS - bits) + 1), ("@too-large", TOO_LARGE)):
        add_weight(model, helper.make_tensor(name, TensorProto.FLOAT, [], [value]))
    exact = case.index.sizing
    floats = {name for name, kind in types.items() if kind.tensor_type.elem_type == TensorProto.FLOAT} - exact
    nodes: list[NodeProto] = []
    done: set[str] = set()
    for original in case.index.top:
        node = walk.copied(original)
        for at, name in enumerate(original.input):
            if name in floats:
                nodes += [] if name in done else _rounding(name)
                done.add(name)
                node.input[at] = f"{name}@rounded"
        nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return replace(case, model=model)


def _rounding(x: str) -> list[NodeProto]:
    """Veltkamp's splitting, of which only the high part is kept."""
    steps = (
        ("scaled", "Mul", x, "@splitter"),
        ("rest", "Sub", f"{x}@scaled", x),
        ("high", "Sub", f"{x}@scaled", f"{x}@rest"),
        ("size", "Abs", x),
        ("fits", "Less", f"{x}@size", "@too-large"),
        ("rounded", "Where", f"{x}@fits", f"{x}@high", x),
    )
    return [helper.make_node(operator, inputs, [f"{x}@{name}"]) for name, operator, *inputs in steps]
