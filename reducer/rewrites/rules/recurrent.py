"""RNN, GRU and LSTM."""

import numpy as np

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule

FRIENDLY = 16
WEIGHTS, RECURRENCE, BIAS, PEEPHOLES = 1, 2, 3, 7
STATES = (5, 6)
SHARED = (0, 4)  # both directions read the same input and lengths
SETTINGS = ("clip", "hidden_size", "input_forget", "linear_before_reset")
OF_ACTIVATIONS = ("activations", "activation_alpha", "activation_beta")
# The activations that each take the next of these numbers.
TAKERS = {
    "activation_alpha": ("affine", "leakyrelu", "thresholdedrelu", "scaledtanh", "hardsigmoid", "elu"),
    "activation_beta": ("affine", "scaledtanh", "hardsigmoid"),
}


@rule(
    "pad-hidden-size",
    f"pads a recurrent layer with idle units to a multiple of {FRIENDLY}",
    ROUNDING,
    ("RNN", "GRU", "LSTM"),
    advice=f"Choose a hidden size that is a multiple of {FRIENDLY}, and train it so.",
    passes_on=(*SETTINGS, *OF_ACTIVATIONS, "direction", "layout"),
)
def pad_hidden(op: Writer, site: Site) -> list[Value]:
    """No unit reads the new ones. These repeat the last, so that they are finite wherever it is."""
    hidden = site.input(RECURRENCE).size(2)
    extra = -hidden % FRIENDLY
    require(extra, f"the size is a multiple of {FRIENDLY}")
    inputs = site.inputs
    for at, value in enumerate(inputs):
        if value and at in STATES:
            inputs[at] = op.Pad(value, [0, 0, 0, 0, 0, extra])
        elif value and at in (WEIGHTS, RECURRENCE, BIAS, PEEPHOLES):
            directions, _, *columns = value.array.shape
            gates = value.array.reshape(directions, -1, hidden, *columns)
            padded = gates.take(np.arange(hidden + extra).clip(max=hidden - 1), axis=2)
            if at == RECURRENCE:
                padded = np.pad(padded, [(0, 0), (0, 0), (0, 0), (0, extra)])
            inputs[at] = op.constant(padded.reshape(directions, -1, *padded.shape[3:]))
    outputs = op.copy(site, inputs, hidden_size=hidden + extra)
    return [op.Slice(output, [0], [hidden], [-1]) if output.name else output for output in outputs]


@rule(
    "split-directions",
    "writes a bidirectional recurrent layer as two of one direction",
    ROUNDING,
    ("RNN", "GRU", "LSTM"),
    passes_on=SETTINGS,
)
def split_directions(op: Writer, site: Site) -> list[Value | None]:
    require(site.attribute("direction") == "bidirectional", "it has one direction")
    require(not site.attribute("layout"), "the batch comes first")
    activations = site.attribute("activations") if "activations" in site.attributes else []
    each = len(activations) // 2
    settings = [{"activations": names or None} for names in (activations[:each], activations[each:])]
    for name, takers in TAKERS.items():
        numbers, forward = site.attribute(name, []), sum(x.lower() in takers for x in activations[:each])
        settings[0][name], settings[1][name] = numbers[:forward] or None, numbers[forward:] or None
    halves = []
    for at, direction in enumerate(("forward", "reverse")):
        inputs = [_half(op, value, at) if value and i not in SHARED else value for i, value in enumerate(site.inputs)]
        halves.append(op.copy(site, inputs, direction=direction, **settings[at]))
    return [op.Concat(*pair, axis=0 if at else 1) if pair[0].name else None for at, pair in enumerate(zip(*halves))]


def _half(op: Writer, value: Value, at: int) -> Value:
    return op.Slice(value, [at], [at + 1], [0]) if value.constant is None else op.constant(value.array[at : at + 1])
