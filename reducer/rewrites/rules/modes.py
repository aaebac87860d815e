"""Single modes of common operators that TensorRT's parser refuses."""

import itertools
import string

from reducer.rewrites import EXACT, ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.room import require_room
from reducer.rewrites.sizes.algebra import equal


@rule("einsum-letters", "writes the equation of Einsum in lower case", ROUNDING, "Einsum")
def lower_case_einsum(op: Writer, site: Site) -> list[Value]:
    """The letters keep their order, since that decides the axes of an implicit output."""
    equation = site.attribute("equation")
    letters = sorted(set(equation) & set(string.ascii_letters))
    require(equation != equation.lower() and len(letters) <= 26, "no letter is a capital, or too many are")
    renamed = dict(zip(letters, string.ascii_lowercase))
    return op.copy(site, equation="".join(renamed.get(letter, letter) for letter in equation))


@rule(
    "einsum-ellipsis",
    "writes the ellipsis of Einsum as letters",
    ROUNDING,
    "Einsum",
    hints=("ellipsis",),
    needed_before=(9,),
)
def einsum_without_ellipsis(op: Writer, site: Site) -> list[Value]:
    """An ellipsis broadcasts and a letter does not, so operands whose sizes there may differ are expanded."""
    given, arrow, result = site.attribute("equation").replace(" ", "").partition("->")
    require("..." in given, "it has no ellipsis")
    terms, operands = given.split(","), [site.input(at) for at in range(len(site.inputs))]
    axes = {
        at: range(term.index("..."), x.rank - len(term.partition("...")[2]))
        for at, (term, x) in enumerate(zip(terms, operands))
        if "..." in term
    }
    count, *others = map(len, axes.values())
    free = [letter for letter in string.ascii_lowercase if letter not in given]
    require(set(others) <= {count} and count <= len(free), "its ellipses differ in rank, or too few letters are left")
    expanded = list(operands)
    for (at, own), (other, theirs) in itertools.permutations(axes.items(), 2):
        if not all(op.holds(equal(operands[at].extent(a), operands[other].extent(b))) for a, b in zip(own, theirs)):
            sizes = (op.size(operands[other], axis) for axis in theirs)
            expanded[at] = op.Expand(expanded[at], op.sizes(*sizes, *[1] * (operands[at].rank - own.stop)))
    if not arrow:
        result = "..." + _implied(given)
    return op.copy(site, expanded, equation=f"{given}->{result}".replace("...", "".join(free[:count])))


@rule("einsum-pairs", "writes Einsum of three or more operands as several of two", ROUNDING, "Einsum", in_float32=True)
def einsum_in_pairs(op: Writer, site: Site) -> Value:
    """From the left. A letter is summed as soon as no later term has it."""
    given, arrow, result = site.attribute("equation").replace(" ", "").partition("->")
    terms = given.split(",")
    require(len(terms) > 2 and "..." not in given, "it has two operands at most, or an ellipsis")
    result = result if arrow else _implied(given)
    total, letters = site.input(0), terms[0]
    for at in range(1, len(terms)):
        later = "".join([*terms[at + 1 :], result])
        kept = "".join(x for x in dict.fromkeys(letters + terms[at]) if x in later) if terms[at + 1 :] else result
        total, letters = op.Einsum(total, site.input(at), equation=f"{letters},{terms[at]}->{kept}"), kept
        require_room(op, total.extents if total.dims else [])
    return total


def _implied(terms: str) -> str:
    """The result's letters, where an equation gives none."""
    return "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))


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
