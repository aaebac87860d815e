import pytest

import reducer
from tests.support import PROFILE, cli, failing_model, holds, operators, parse, report, saved

pytestmark = pytest.mark.slow

ASSERTION = (
    "[E] Error[2]: [graph.cpp::getDefinition::356] Error Code 2: Internal Error (Assertion mIndex >= 0 failed. )"
)
ERROR = "[E] Error[4]: [shapes.cpp::analyze::18] Error Code 4: Miscellaneous (%s)"
INTERNAL = "[E] Error[2]: [graph.cpp::plan::18] Error Code 2: Internal Error (%s)"
THREE = """g (float[A,2] first, float[B,2] second, float[C,2] third) => (float[?,2] y, float[?,2] z) {
    a = Relu (first) b = Add (a, second) y = Add (b, third) z = Erf (first) }"""


def says(text, *kinds):
    return lambda model: holds(*kinds)(model) and text


def profile(second="4x2"):
    return [
        "--minShapes=first:2x2,second:2x2,third:2x2",
        f"--optShapes=first:4x2,second:{second},third:4x2",
        "--maxShapes=first:8x2,second:8x2,third:8x2",
    ]


def test_a_typo_in_the_profile_is_named_and_not_to_be_posted(tmp_path):
    done = cli(saved(parse(THREE), tmp_path), *profile("3x2"), cwd=tmp_path)
    blame = report(tmp_path / "net-reduced")["blame"]
    assert blame["on"] == "profile" and blame["why"].startswith("the opt shape of `second` is 3x2, while `first` has 4")
    lines = done.stdout.splitlines()
    assert lines[max(at for at, line in enumerate(lines) if line.startswith("Failure: ")) + 1].startswith("Blame: ")
    assert "Post:" not in done.stdout
    post = (tmp_path / "net-reduced" / "report.md").read_text()
    assert "Blame: a mistake in the profile" in post and "`second`" not in post


def test_a_typo_elsewhere_does_not_excuse_the_builder():
    result = reducer.reduce(parse(THREE), oracle=says(ASSERTION, "Erf"), flags=profile("3x2"))
    assert result.report["blame"]["on"] == "builder" and "worth posting" in result._repr_html_()


@pytest.mark.filterwarnings("ignore:input .* is dynamic")
def test_the_default_shape_can_be_the_mistake():
    model = parse(
        "g (float[N,1,H,W] image) => (float[?,?,?,?] y) <float[1,1,3,3] k = {1,1,1,1,1,1,1,1,1}> { y = Conv (image, k) }"
    )
    blame = reducer.reduce(model).report["blame"]
    assert blame["on"] == "profile" and "`image` 1x1x1x1" in blame["why"]


def test_a_model_that_is_wrong_everywhere():
    model = parse("g (float[6] x) => (float[?,?] y) <int64[2] s = {4, 4}> { a = Relu (x) y = Reshape (a, s) }")
    assert reducer.reduce(model).report["blame"]["on"] == "model"


def test_a_stated_limit():
    assert reducer.reduce(failing_model(), flags=PROFILE).report["blame"]["on"] == "unsupported"


@pytest.mark.parametrize(
    ("kind", "opset", "text", "on"),
    [
        ("bfloat16", 19, ASSERTION, "builder"),
        ("float", 29, ASSERTION, "builder"),
        ("float", 19, ERROR % "K exceeds the maximum value allowed (3840).", "unsupported"),
        ("float", 19, ERROR % "input A must be FP16", "unsupported"),
        ("float", 19, ERROR % "Could not find any implementation for node n.", "builder"),
        ("float", 19, "it broke", "unknown"),
        (
            "float",
            19,
            ERROR % "Could not find any implementation for node n due to insufficient workspace.",
            "unsupported",
        ),
        ("float", 19, INTERNAL % "a surprise", "builder"),
        ("float", 19, INTERNAL % "Assertion !candidates.empty() failed. no supported formats", "builder"),
    ],
)
def test_what_onnxruntime_lacks_is_not_held_against_the_model(kind, opset, text, on):
    model = parse(f"g ({kind}[2] x) => ({kind}[2] y) {{ a = Neg (x) y = Tanh (a) }}", opset)
    result = reducer.reduce(model, oracle=says(text, "Tanh"))
    assert (operators(result.model), result.report["blame"]["on"]) == (["Tanh"], on)


def test_an_operator_that_the_real_parser_refuses_without_a_word():
    result = reducer.reduce(parse("g (float[2,2] x) => (float y) { a = Neg (x) y = Det (a) }"))
    assert (operators(result.model), result.report["blame"]["on"]) == (["Det"], "unsupported")
