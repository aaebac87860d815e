"""Whether a rewritten model computes what the original does: piece by piece, and then as a whole."""

from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.report.fix import ONLY, Equivalence
from reducer.rewrites.node_attributes import attribute_of
from reducer.stages.fix.equivalence.findings import Differs, Findings
from reducer.stages.fix.equivalence.local import compare_pieces
from reducer.stages.fix.equivalence.question import Question, choices_for
from reducer.stages.fix.equivalence.side import Runnable
from reducer.stages.fix.equivalence.whole import Whole


def compare(question: Question, parts: Runnable | None = None) -> Equivalence:
    """`parts` run in the place of the question's second model."""
    findings = Findings()
    try:
        _compare_seeds(question.original.case, question.fixed)
        compare_pieces(question.pieces, choices_for(question.original, question.feeds), findings)
        whole = _compare_whole(question, findings, parts)
    except Differs as why:
        return Equivalence("differs", str(why))
    points = tuple(dict.fromkeys(run.point for run, _ in whole.agreed if not run.forced))
    if not points:
        reason = f"nothing could be compared, as {findings.left_out[0].why}"
        return Equivalence("unchecked", reason, left_out=tuple(findings.left_out))
    unseen = next(_unseen(question, findings), "")
    return Equivalence(
        "differs" if whole.magnified else "unchecked" if unseen else "same",
        whole.magnified or (unseen and f"{unseen}; --inputs can give values that do"),
        only_inside=bool(whole.magnified) and whole.outputs_agree and not unseen,
        runs=len(whole.agreed),
        tensors=len(whole.compared),
        largest_difference=max(difference for _, difference in whole.agreed),
        tolerance=0 if question.is_exact else whole.rounding.rtol,
        points=(ONLY,) if points == ("min",) and len(question.points) == 1 else points,
        runtimes=tuple(findings.runtimes),
        forced_ifs=sum((name, False) in findings.taken for name, branch in findings.taken if branch),
        pieces=len(question.pieces),
        local_runs=findings.local_runs,
        drifted_runs=len(whole.drifted),
        left_out=tuple(findings.left_out),
    )


def _compare_whole(question: Question, findings: Findings, parts: Runnable | None) -> Whole:
    """Raises Differs.

    A right rounding grows to a whole step in a quantizer, and a later rewrite may remove the tensor at which the two
    models could be given equal values again. The model before that rewrite still has it.
    """
    whole = Whole(question, findings, parts)
    try:
        whole.compare()
    except Differs:
        if not question.steps:
            raise
        whole, *later = (Whole(step, findings) for step in question.steps)
        for step in (whole, *later):
            step.compare()
        if not all(step.agreed for step in later):
            raise
    return whole


def _unseen(question: Question, findings: Findings) -> Iterator[str]:
    for piece in question.pieces:
        for name in piece.outputs:
            if name not in findings.filled and 0 not in (piece.before.sizes.of(name).dims or ()):
                yield f"at {piece.label}, no run gave {name} any elements"
        for name in piece.conditions:
            for branch in (True, False):
                if (name, branch) not in findings.taken:
                    yield f"at {piece.label}, no run made the condition {name} {str(branch).lower()}"


def _compare_seeds(original: Case, fixed: Case) -> None:
    """The runs cannot show it, since they take chance out."""
    before, after = (_seeds(case.model.graph) for case in (original, fixed))
    for seed, count in after.items():
        if count > max(1, before[seed]):
            raise Differs(f"{count} random operators have the seed {seed:g}, and so draw the same numbers")


def _seeds(graph: GraphProto) -> Counter[float]:
    """How many nodes with each seed can run, as only one branch of an If does."""
    found: Counter[float] = Counter()
    for node in graph.node:
        inner: Counter[float] = Counter()
        for body in walk.bodies(node):
            inner |= _seeds(body)
        seed = attribute_of(node, None, "seed")
        found += inner + Counter([] if seed is None else [seed])
    return found
