"""For the user whose engine is right: what it takes and gives, and what code that calls one often gets wrong."""

from collections.abc import Sequence

from oracles.engine_file import EnginePort
from oracles.request import Port
from oracles.sample import Arrays
from oracles.shapes import shape_text

ALWAYS = (
    "Prepare the inputs as the model was trained: RGB or BGR, the scale, the mean, channels first or last.",
    "Pass contiguous memory. After a transpose or a slice, call numpy.ascontiguousarray or Tensor.contiguous.",
    "Copy in, run and copy out on one stream, and wait for it before you read. Give each thread its own context.",
    "The next run overwrites the output buffers, so copy what you keep.",
)


def port_table(ports: Sequence[EnginePort]) -> list[str]:
    rows = [("", "", "name", "type", "layout", "shape", "profile (min / opt / max)")]
    for number, port in enumerate(ports):
        spans = "; ".join(" / ".join(map(shape_text, span)) for span in port.spans)
        role, shape = "input" if port.is_input else "output", shape_text(port.dims).replace("-1", "?")
        profile = f"values {spans or 'that it does not tell'}" if port.is_shape_tensor else spans
        rows.append((str(number), role, port.name, port.dtype, port.layout.lower(), shape, profile))
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)
    return ["Its inputs and outputs, in its own order:", *(f"  {line}" for line in lines)]


def mistakes(
    ports: Sequence[EnginePort], inputs: Sequence[Port], outputs: Sequence[Port], feeds: Sequence[Arrays]
) -> list[str]:
    """First those that this very engine invites. `inputs` and `outputs` are the model's."""
    own = {port.name: port for port in (*inputs, *outputs)}
    names, lines = [port.name for port in ports], []
    if names != list(own):
        lines.append(f"The model's order is {', '.join(own)}, and the engine's is another. Bind by name.")
    for port in ports:
        if port.name in own and port.dtype != own[port.name].dtype:
            lines.append(f"{port.name} is {port.dtype} in the engine, and {own[port.name].dtype} in the model.")
    if shape_tensors := [port.name for port in ports if port.is_shape_tensor]:
        lines.append(f"The values of {', '.join(shape_tensors)} must be in host memory, not on the GPU.")
    if any(-1 in port.dims for port in ports):
        lines.append(
            "Set each input's shape before a run, and take the outputs' shapes from the context, not the engine."
        )
    if any(len(port.spans) > 1 for port in ports):
        lines.append("A context uses the first profile until it is given another.")
    lines.append("Size each buffer by its tensor's own type. numpy makes float64 and int64 unless it is told.")
    if not feeds:
        lines.append("These values were generated. Save those that your code passes, and give them with --inputs.")
    return ["The usual mistakes:", *(f"  {line}" for line in (*lines, *ALWAYS))]
