"""The steps that every kind of attention shares. Heads are laid out as [batch, heads, tokens, width]."""

from onnx import TensorProto

from reducer.rewrites import Value, Writer

END = 2**31 - 1


def split_heads(op: Writer, x: Value, heads: int) -> Value:
    """From [batch, tokens, heads * width]."""
    hidden = x.dims[2] if x.dims else None
    width = hidden // heads if hidden else -1
    return op.Transpose(op.Reshape(x, [0, 0, heads, width]), perm=[0, 2, 1, 3])


def merge_heads(op: Writer, x: Value) -> Value:
    _, heads, _, width = x.dims or (None,) * 4
    return op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, heads * width if heads and width else -1])


def share_heads(op: Writer, x: Value, heads: int, wanted: int) -> Value:
    """Repeat each head of keys or values for its group of queries."""
    return x if heads == wanted else op.Gather(x, [at * heads // wanted for at in range(wanted)], axis=1)


def logits(op: Writer, query: Value, key: Value, scale: float | None) -> Value:
    """In float32, as kernels hold them. Without a scale, that is one over the root of the width."""
    query, key = op.wide(query), op.wide(key)
    factor = scale or op.cast(1 / op.Sqrt(op.cast(op.size(query, 3), TensorProto.FLOAT)), query.type)
    return op.MatMul(query * factor, op.Transpose(key, perm=[0, 1, 3, 2]))


def weighted(op: Writer, scores: Value, value: Value) -> Value:
    """The values' mean for each query, with the heads merged."""
    return merge_heads(op, op.MatMul(op.cast(op.Softmax(scores, axis=-1), value.type), value))


def rotate(op: Writer, x: Value, cos: Value, sin: Value, interleaved: bool, width: int | None = None) -> Value:
    """Rotate the first `width` features of each head. The tables are [batch, tokens, width / 2]."""
    width = width or 2 * cos.size(-1)
    half = width // 2
    cos, sin = (op.Unsqueeze(op.Slice(table, [0], [half], [2]), [1]) for table in (cos, sin))
    if interleaved:
        real, imaginary = (op.Slice(x, [start], [width], [3], [2]) for start in (0, 1))
    else:
        real, imaginary = op.Slice(x, [0], [half], [3]), op.Slice(x, [half], [width], [3])
    turned = op.Concat(real * cos - imaginary * sin, imaginary * cos + real * sin, axis=3)
    if interleaved:
        turned = op.Gather(turned, [at // 2 + at % 2 * half for at in range(width)], axis=3)
    if x.dims and x.dims[3] == width:
        return turned
    return op.Concat(turned, op.Slice(x, [width], [END], [3]), axis=3)
