"""What exporters write for one operation, as the text of a graph of opset 18."""

OF_BAGS = "(int64[n] ids, int64[b] offsets) => (float[b, 3] y) <int64[1] first = {0}, int64[1] one = {1}, int64 zero = {0}, int64 unit = {1}, bool yes = {1}>"
EDGES = "count = Shape(ids)  edges = Concat<axis=0>(offsets, count)  bags = Size(offsets)"


def bags_by_tracing(reduction):
    """EmbeddingBag, from `torch.onnx.export(dynamo=False)`. It needs a `table` with rows of 3."""
    return f"""g {OF_BAGS} {{ {EDGES}
        y = Loop(bags, yes) <body = turn (int64 i, bool go) => (bool on, float[3] bag) {{
            next = Add(i, unit)  a = Gather(edges, i)  z = Gather(edges, next)  start = Unsqueeze(a, first)  end = Unsqueeze(z, first)
            some = Slice(ids, start, end, first)  rows = Gather(table, some)  bag = Reduce{reduction}<keepdims=0>(rows, first)  on = Cast<to=9>(yes) }}> }}"""


def bags_by_export(reduction):
    """The same, from `dynamo=True`."""
    return f"""g {OF_BAGS} {{ {EDGES}  rows = Gather(table, ids)  none = SequenceEmpty()  any = Less(zero, bags)
        last, all = Loop("", any, zero, none) <body = turn (int64 n, bool go, int64 i, seq(float[1, 3]) before) => (bool on, int64 next, seq(float[1, 3]) after) {{
            at = Reshape(i, one)  then = Add(at, one)  later = Add(then, one)  start = Slice(edges, at, then)  end = Slice(edges, then, later)  empty = Equal(start, end)
            bag = If(empty) <then_branch = t () => (float[1, 3] zeros) {{ zeros = Constant<value = float[1, 3] {{0, 0, 0}}>() }},
                else_branch = e () => (float[1, 3] total) {{ some = Slice(rows, start, end)  total = Reduce{reduction}(some, first) }}>
            after = SequenceInsert(before, bag)  next = Add(i, unit)  on = Less(next, bags) }}>
        y = ConcatFromSequence<axis=0>(all) }}"""


# `x.repeat_interleave(counts, dim=0)`, from `dynamo=False`.
REPEATS = """g (float[n, 3] x, int64[n] counts) => (float[?, 3] y) <int64[1] one = {1}, int64[1] three = {3}, int64[2] rows = {-1, 3}, int64 minus = {-1}, bool yes = {1}> {
    turns = Shape(counts)  ones = ConstantOfShape<value = int64[1] {1}>(turns)  each = SplitToSequence(counts, ones)  items = SplitToSequence(x, ones)  none = SequenceEmpty()
    all = Loop(turns, yes, none) <body = turn (int64 i, bool go, seq(float[?, 3]) before) => (bool on, seq(float[?, 3]) after) {
        count = SequenceAt(each, i)  item = SequenceAt(items, i)  wide = Unsqueeze(item, one)  given = Concat<axis=0>(one, count, three)
        rank = Shape(given)  units = ConstantOfShape<value = int64[1] {1}>(rank)  open = Mul(units, minus)  is_open = Equal(given, open)  shape = Where(is_open, units, given)
        many = Expand(wide, shape)  flat = Reshape(many, rows)  after = SequenceInsert(before, flat)  on = Cast<to=9>(yes) }>
    y = ConcatFromSequence<axis=0>(all) }"""


def appending(
    before="SequenceEmpty()",
    item="Neg(w)",
    going="d = Identity(c)",
    after="ConcatFromSequence<axis=1, new_axis=1>(all)",
):
    """A scripted recurrent cell that appends to a list at each turn."""
    return f"""g (float[n, 2] x) => (float[2] last, y) <int64 zero = {{0}}, int64[1] first = {{0}}, bool yes = {{1}},
        float nought = {{0}}, float[2] start = {{1, 2}}> {{ s = Shape(x)  n = Gather(s, zero)  list = {before}
        all, last = Loop(n, yes, list, start) <body = b (int64 i, bool c, seq(float[]) items, float[2] v) => (bool d, seq(float[]) more, float[2] w) {{
            row = Gather(x, i)  sum = Add(v, row)  w = Tanh(sum)  upto = Unsqueeze(i, first)  item = {item}  more = SequenceInsert(items, item)  {going} }}>
        y = {after} }}"""


STOPPING = "t = ReduceSum<keepdims=0>(w)  d = Greater(t, nought)"
