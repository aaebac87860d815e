"""A quantized table that is dequantized after the lookup, as onnxruntime's quantizer writes embeddings."""

import numpy as np

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule


@rule(
    "dequantize-table",
    "dequantizes an embedding table in advance, and not after the lookup",
    EXACT,
    "DequantizeLinear",
    advice="Leave Gather out of `op_types_to_quantize`. The results then lose the table's rounding.",
    cost="the table takes more room",
    hints=("quantiz", "zero point", "uint8"),
    passes_on=("axis",),
)
def float_table(op: Writer, site: Site) -> Value:
    lookup, scale, zero = site.input(0).maker, site.input(1), site.optional(2)
    if lookup is None or lookup.operator != "Gather":
        raise Declined("no Gather comes before it")
    require(scale.array.size == 1, "the scale is not one number")
    centred = lookup.input(0).array.astype(np.float32) - (zero.array.astype(np.float32).reshape(()) if zero else 0)
    table = op.constant(
        centred * scale.array.astype(np.float32).reshape(()), site.attribute("output_dtype") or scale.type
    )
    return op.copy(lookup, [table, lookup.input(1)])[0]
