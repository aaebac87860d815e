"""Single modes of common operators that TensorRT's parser refuses."""

import string

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule


@rule("einsum-letters", "writes the equation of Einsum in lower case", ROUNDING, "Einsum")
def lower_case_einsum(op: Writer, site: Site) -> list[Value]:
    """The letters keep their order, since that decides the axes of an implicit output."""
    equation = site.attribute("equation")
    letters = sorted(set(equation) & set(string.ascii_letters))
    require(equation != equation.lower() and len(letters) <= 26, "no letter is a capital, or too many are")
    renamed = dict(zip(letters, string.ascii_lowercase))
    return op.copy(site, equation="".join(renamed.get(letter, letter) for letter in equation))


@rule("eye-like", "writes EyeLike as a comparison of two ranges", EXACT, "EyeLike")
def eye_like(op: Writer, site: Site) -> Value:
    x = site.input(0)
    diagonal = op.Equal(op.positions(x, 0) + site.attribute("k"), op.positions(x, 1))
    return op.cast(diagonal, site.attribute("dtype") or x.type)


@rule(
    "last-index",
    "finds the last of equals as the first in the reversed tensor",
    EXACT,
    ("ArgMax", "ArgMin"),
    passes_on=("keepdims",),
)
def last_index(op: Writer, site: Site) -> Value:
    require(site.attribute("select_last_index"), "it takes the first of equals")
    x = site.input(0)
    axis = site.attribute("axis") % x.rank
    last = op.Squeeze(op.size(x, axis), [0]) - 1
    backwards = op.Gather(x, op.Range(last, -1, -1), axis=axis)
    return last - op.copy(site, [backwards], select_last_index=None)[0]


@rule(
    "batch-statistics",
    "writes BatchNormalization in training mode as means and arithmetic",
    ROUNDING,
    "BatchNormalization",
    advice="This layer uses each batch's own statistics. If that is not meant, call `eval()` before exporting.",
    hints=("training",),
    in_float32=True,
)
def batch_statistics(op: Writer, site: Site) -> list[Value]:
    require(site.attribute("training_mode"), "it is not in training mode")
    x, momentum = site.input(0), site.attribute("momentum")
    others = [0, *range(2, x.rank)]
    gain, shift = (op.Reshape(op.cast(site.input(at), x.type), [-1] + [1] * (x.rank - 2)) for at in (1, 2))
    mean = op.ReduceMean(x, others)
    centred = x - mean
    variance = op.ReduceMean(centred * centred, others)
    running = [
        old * momentum + op.cast(op.Reshape(new, [-1]), old.type) * (1 - momentum)
        for old, new in ((site.input(3), mean), (site.input(4), variance))
    ]
    return [centred / op.Sqrt(variance + site.attribute("epsilon")) * gain + shift, *running]
