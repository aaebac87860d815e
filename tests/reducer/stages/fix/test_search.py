"""The search, with a judge that looks at the operators in place of building."""

from dataclasses import replace

import onnx
import pytest

from oracles.logs.signature import Signature
from reducer.graph.case import Case
from reducer.graph.spellings import SHAPE_PART
from reducer.report.cost import Cost, Figure, Figures
from reducer.report.fix import Equivalence
from reducer.rewrites.contract import Guarantee, Rule
from reducer.stages.fix import account, moves, undo
from reducer.stages.fix.cure import Finder
from reducer.stages.fix.judge import Outcome
from reducer.stages.fix.parser import Parser
from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.search import Search, State
from reducer.stages.fix.variant import Variant
from reducer.stages.watcher import Watcher
from tests.support import chain, operators, surroundings


def swap(old, new):
    return Rule(
        f"{old}-{new}", f"writes {old} as {new}", Guarantee.EXACT, (old,), lambda op, site: op.call(new, site.input(0))
    )


class Picky:
    """`faults` gives the keys of the nodes at fault. The first decides the message."""

    def __init__(self, faults, names_nodes=False, wrong=(), costs=None):
        self.faults, self.names_nodes, self.wrong, self.costs = faults, names_nodes, wrong, costs or {}
        self.builds = self.searches = 0

    def outcome(self, variant, ahead=()):
        self.builds += 1
        keys = self.faults(variant.analysis.index)
        if not keys:
            return Outcome(True)
        node = variant.analysis.index.by_key[keys[0]]
        message = f"cannot build {node.op_type}"
        return Outcome(
            False, Signature("builder-error", message, (node.name,) if self.names_nodes else (), detail=message)
        )

    def locate(self, variant):
        self.searches += 1
        return frozenset(self.faults(variant.analysis.index)[:1])

    def equivalence(self, variant):
        differs = any(kind in operators(variant.case.model) for kind in self.wrong)
        return Equivalence("differs", "y differs") if differs else Equivalence("same")

    def cost(self, variant):
        """`costs` gives the seconds and the bytes that an operator takes."""
        seconds, memory = (
            1 + sum(self.costs.get(kind, (0, 0))[at] for kind in operators(variant.case.model)) for at in (0, 1)
        )
        figures = [
            Figures(Figure(1, "onnxruntime"), Figure(after, "onnxruntime")) for after in (memory, seconds, seconds, 1)
        ]
        return Cost(*figures)


def refusing(*kinds):
    return lambda index: [key for key, node in index.by_key.items() if node.op_type in kinds]


def cured(model, judge, *rules, parser=None):
    start = Variant(Case(model), surroundings(), RuleLog(Watcher()), parser=parser or Parser())
    failure = judge.outcome(start).failure
    search = Search(judge, dict.fromkeys(rules, 0), State(start, failure, suspects=judge.locate(start)))
    judge.builds = judge.searches = 0
    cure = Finder(search, judge, ()).find()
    return search, cure and [(change.rule, *change.nodes) for change in account.changes(cure.variant)]


@pytest.mark.parametrize(("names_nodes", "searches"), [(True, 0), (False, 1)])
def test_another_failure_is_progress(names_nodes, searches):
    judge = Picky(refusing("Sin", "Exp"), names_nodes)
    _, changes = cured(
        chain(20, {3: "Sin", 15: "Exp"}), judge, swap("Exp", "Abs"), swap("Sin", "Neg"), swap("Relu", "Abs")
    )
    assert changes == [("Sin-Neg", "link3"), ("Exp-Abs", "link15")]
    assert (judge.builds, judge.searches) == (3, searches)


@pytest.mark.parametrize("names_nodes", [True, False])
def test_a_dead_end_leads_back(names_nodes):
    judge = Picky(refusing("Sin", "Cos"), names_nodes)
    assert cured(chain(5, {2: "Sin"}), judge, swap("Sin", "Cos"), swap("Sin", "Neg"))[1] == [("Sin-Neg", "link2")]
    assert (judge.builds, judge.searches) == (2, 0)


def test_a_rewrite_of_a_rewrite_keeps_the_users_name():
    judge = Picky(refusing("Sin", "Cos"))
    _, changes = cured(chain(5, {2: "Sin"}), judge, swap("Sin", "Cos"), swap("Cos", "Neg"))
    assert changes == [("Sin-Cos", "link2"), ("Cos-Neg", "link2")]


def after_exp(index):
    sines = refusing("Sin")(index)
    return [key for key in sines if index.maker[index.by_key[key].input[0]].op_type == "Exp"]


@pytest.mark.parametrize("at", [1, 9, 21, 37])
def test_only_the_needed_neighbour_stays_rewritten(at):
    planted = dict.fromkeys(range(1, 40, 2), "Exp") | {at + 1: "Sin"}
    judge = Picky(after_exp)
    assert cured(chain(40, planted), judge, swap("Exp", "Abs"))[1] == [("Exp-Abs", f"link{at}")]
    assert judge.builds <= 14


def test_a_hundred_needed_sites_cost_few_builds():
    judge = Picky(refusing("Sin"), names_nodes=True)
    ((_, *nodes),) = cured(chain(201, dict.fromkeys(range(1, 201, 2), "Sin")), judge, swap("Sin", "Neg"))[1]
    assert (len(nodes), judge.builds) == (100, 4)


def test_needed_sites_of_many_looks_cost_few_builds():
    model, judge = chain(201, dict.fromkeys(range(1, 201, 2), "Elu")), Picky(refusing("Elu"), names_nodes=True)
    for at, node in enumerate(node for node in model.graph.node if node.op_type == "Elu"):
        node.attribute.append(onnx.helper.make_attribute("alpha", float(at)))
    rule = replace(swap("Elu", "Neg"), passes_on=("alpha",))
    ((_, *nodes),) = cured(model, judge, rule)[1]
    assert (len(nodes), judge.builds) == (100, 17)


@pytest.mark.parametrize(("guarantee", "is_fewest"), [(Guarantee.EXACT, False), (Guarantee.PRECISION, True)])
def test_sites_that_are_needed_here_and_there_are_sorted_out_only_for_a_concession(guarantee, is_fewest):
    needed = {f"link{at}" for at in range(1, 201, 8)}
    judge = Picky(lambda index: [key for key, x in index.by_key.items() if x.op_type == "Sin" and key in needed])
    rule = replace(swap("Sin", "Neg"), guarantee=guarantee)
    ((_, *nodes),) = cured(chain(201, dict.fromkeys(range(1, 201, 2), "Sin")), judge, rule)[1]
    assert needed <= set(nodes) and (needed == set(nodes)) == is_fewest and (judge.builds > 41) == is_fewest


@pytest.mark.parametrize(("cost", "is_fewest"), [("", False), ("time", True)])
def test_only_a_rule_with_a_cost_has_passing_builds_of_its_own(monkeypatch, cost, is_fewest):
    monkeypatch.setattr(undo, "MOST_PASSING", 1)
    judge = Picky(lambda index: [key for key in ("link1", "link5") if index.by_key[key].op_type in ("Sin", "Cos")])
    rules = [replace(swap(operator, "Neg"), cost=cost) for operator in ("Sin", "Cos")]
    monkeypatch.setattr(moves.Move, "narrowed", lambda _: [])
    changes = cured(chain(9, {1: "Sin", 3: "Sin", 5: "Cos", 7: "Cos"}), judge, *rules)[1]
    assert sum(len(nodes) for _, *nodes in changes) == (2 if is_fewest else 3)


def test_a_cure_that_computes_otherwise_is_passed_over():
    judge = Picky(refusing("Sin"), wrong=["Abs"])
    search, changes = cured(chain(5, {2: "Sin"}), judge, swap("Sin", "Abs"), swap("Sin", "Neg"))
    assert changes == [("Sin-Neg", "link2")]
    assert [account.tried(one).outcome for one in search.attempts] == ["it builds, but y differs", "it builds"]


def test_without_a_cure_the_last_failure_is_told():
    judge = Picky(refusing("Sin", "Exp"))
    search, changes = cured(chain(9, {2: "Sin", 6: "Exp"}), judge, swap("Sin", "Neg"), swap("Relu", "Relu"))
    blocker = account.blocker(search.furthest)
    assert changes is None and judge.builds < 40
    assert (blocker.nodes, blocker.operators, [one.rule for one in blocker.after]) == (
        ("link6",),
        ("Exp",),
        ["Sin-Neg"],
    )


def test_named_sites_are_not_taken_one_at_a_time():
    class NamesOnlySines(Picky):
        def outcome(self, variant, ahead=()):
            self.names_nodes = "Sin" in operators(variant.case.model)
            return super().outcome(variant)

    judge = NamesOnlySines(refusing("Sin", "Exp"))
    planted = dict.fromkeys(range(1, 60, 2), "Sin") | {62: "Exp"}
    _, changes = cured(chain(64, planted), judge, swap("Sin", "Neg"), swap("Exp", "Abs"))
    assert [(rule, len(nodes)) for rule, *nodes in changes] == [("Sin-Neg", 30), ("Exp-Abs", 1)]
    assert judge.builds == 7


@pytest.mark.parametrize(
    ("costs", "chosen"),
    [
        ({"Neg": (1, 0)}, "Sin-Neg"),
        ({"Neg": (3, 0)}, "Sin-Abs"),
        ({"Neg": (0, 3e9)}, "Sin-Abs"),
        ({"Neg": (5, 0), "Abs": (9, 0)}, "Sin-Neg"),
        ({"Neg": (0, 3e9), "Abs": (9, 0)}, "Sin-Abs"),
    ],
)
def test_a_costly_cure_is_taken_only_if_none_is_cheaper(costs, chosen):
    judge = Picky(refusing("Sin"), costs=costs)
    assert cured(chain(5, {2: "Sin"}), judge, swap("Sin", "Neg"), swap("Sin", "Abs"))[1] == [(chosen, "link2")]


def test_what_the_builder_misreads_is_respelled_first_and_never_undone():
    """No build needs the respelling. It also reaches what the other rule writes."""
    cosine = replace(SHAPE_PART, operators=("Cos",), test=bool)
    parser = Parser((replace(swap("Cos", "Sin"), respells=cosine),), misread=[cosine])
    model, judge = chain(4, {0: "Cos", 2: "Tanh"}), Picky(refusing("Tanh"))
    search, changes = cured(model, judge, swap("Tanh", "Cos"), parser=parser)
    assert changes == [("Cos-Sin", "link0"), ("Tanh-Cos", "link2")]
    assert operators(search.attempts[-1].variant.case.model) == ["Relu", "Relu", "Sin", "Sin"]
