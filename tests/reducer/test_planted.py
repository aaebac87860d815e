"""A trigger at every position of generated graphs: the minimum is reached, within a budget of oracle calls."""

import pytest

import reducer
from tests.support import assert_sound, chain, holds, operators, parse

pytestmark = pytest.mark.slow

FLAGS = "--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:5x4"
# Each {} is Relu, except one.
SHAPES = {
    "chain": "a={}(x) b={}(a) c={}(b) d={}(c) e={}(d) f={}(e) y={}(f)",
    "diamond": "a={}(x) l={}(a) r={}(a) s={}(r) j=Add(l,s) y={}(j)",
    "split": "a={}(x) l,r=Split<axis=1,num_outputs=2>(a) p={}(l) q={}(r) j=Concat<axis=1>(p,q) y={}(j)",
    "omitted": 'a={}(x) t=Constant<value=float{{6}}>() b=Clip(a,"",t) c={}(b) d,""=Dropout(c) y={}(d)',
    "branches": """a={}(x) s=ReduceSum<keepdims=0>(a) z=Constant<value=float{{0}}>() c=Greater(s,z)
        b=If(c)<then_branch=t()=>(float[N,4] u){{p={}(a) u={}(p)}}, else_branch=e()=>(float[N,4] v){{v={}(a)}}> y={}(b)""",
    "loop": """n=Constant<value=int64{{2}}>() a={}(x)
        b=Loop(n,"",a)<body=l(int64 i,bool go,float[N,4] v)=>(bool on,float[N,4] w){{on=Identity(go) p={}(v) w={}(p)}}> y={}(b)""",
}


@pytest.mark.parametrize(
    ("shape", "at"), [(shape, at) for shape, text in SHAPES.items() for at in range(text.count("{}"))]
)
def test_one_node_anywhere(shape, at):
    kinds = ["Tanh" if slot == at else "Relu" for slot in range(SHAPES[shape].count("{}"))]
    model = parse(f"g (float[N,4] x) => (float[N,4] y) {{ {SHAPES[shape].format(*kinds)} }}")
    result = reducer.reduce(model, oracle=holds("Tanh"), flags=FLAGS)
    assert operators(result.model) == ["Tanh"]
    assert result.status == "minimal"
    assert result.report["builds"] <= 32
    assert_sound(result.model, result.report)


@pytest.mark.parametrize("places", [(0, 1, 2), (498, 499, 500), (3, 500, 997), (997, 998, 999)])
def test_three_nodes_of_a_thousand(places):
    kinds = ("Tanh", "Sin", "Cos")
    result = reducer.reduce(chain(1000, dict(zip(places, kinds))), oracle=holds(*kinds), flags=FLAGS)
    assert operators(result.model) == sorted(kinds)
    assert result.report["builds"] <= 80


def test_a_trigger_that_no_hint_points_to():
    def twice_in_a_row(model):
        makers = {node.output[0]: node.op_type for node in model.graph.node}
        return any(node.op_type == makers.get(node.input[0]) == "Neg" for node in model.graph.node)

    planted = dict.fromkeys([*range(0, 600, 2), 411], "Neg")
    result = reducer.reduce(chain(600, planted), oracle=twice_in_a_row, flags=FLAGS)
    assert operators(result.model) == ["Neg", "Neg"]
    assert result.report["builds"] <= 45


def test_a_cut_keeps_dynamic_shapes_with_ranges_from_the_profile():
    model = parse(
        """g (float[N,4] x) => (float[?,4] y) {
            a = Concat <axis=0> (x, x, x)  b = Relu (a)  c = Relu (b)  d = Relu (c)  e = Tanh (d)  y = Relu (e) }"""
    )
    failed = []

    def until_the_first_cut(candidate):
        if len(failed) == 2:
            raise KeyboardInterrupt
        failed.extend([candidate] if holds("Tanh")(candidate) else [])
        return holds("Tanh")(candidate)

    result = reducer.reduce(model, oracle=until_the_first_cut, flags=FLAGS)
    assert {"min": [3, 4], "opt": [6, 4], "max": [15, 4]} in result.report["shapes"].values()


def test_jobs_do_not_change_the_result():
    model = chain(200, {30: "Tanh", 31: "Neg", 170: "Sin"})
    one, four = (reducer.reduce(model, oracle=holds("Tanh", "Sin"), flags=FLAGS, jobs=jobs) for jobs in (1, 4))
    assert one.model == four.model
    assert [step["nodes"] for step in one.report["progress"]] == [step["nodes"] for step in four.report["progress"]]
