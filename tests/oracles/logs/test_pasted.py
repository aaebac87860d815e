import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles.backends.tensorrt.release import Release
from oracles.backends.tensorrt.statements import statements
from oracles.backends.tensorrt.use import Build
from oracles.binding import bind, for_candidate
from oracles.errors import UsageError
from oracles.flags import ROLES, Role
from oracles.logs.pasted import find_command, release_of
from oracles.request import Port, Request
from oracles.shapes import Range, read_profiles
from tests.support import SHARED, needs_shared


def command(text):
    return find_command(text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        "me@box:~$ trtexec --onnx=a.onnx --int8 --optShapes=x:1x8 2>&1 | tee log",
        "!/usr/src/tensorrt/bin/trtexec --onnx='a.onnx' \\\n  --int8 \\\n\n  --optShapes='x:1x8'",
        'C:\\me>"C:\\Program Files\\trtexec.exe" --onnx="a.onnx" ^\n --int8 --optShapes=x:1x8 > log.txt',
        "trtexec –onnx=“a.onnx” —int8 --optShapes=x:[1, 8]",
        "Run `trtexec --onnx=a.onnx --int8 --optShapes=x:1×8` and it fails.",
        "It breaks with trtexec --onnx=a.onnx --int8 --optShapes=x:1x8 on 10.3, but not with --fp16.",
        "I ran trtexec --onnx=a.onnx --int8 --optShapes=x:1x8.",
        "I ran (trtexec --onnx=a.onnx --int8 --optShapes=x:1x8)",
        "运行 trtexec --onnx=a.onnx --int8 --optShapes=x:1x8，然后报错",
        "**trtexec --onnx = a.onnx --int8 --optShapes=x:1x8**",
        "> trtexec --onnx=a.onnx \\\n> --int8 \\\n> --optShapes=x:1x8 \\\n> build.log",
        "Command '['/bin/trtexec', '--onnx=a.onnx', '--int8', '--optShapes=x:1x8']' returned non-zero exit status 1.",
        "Command 'trtexec --onnx=a.onnx --int8 --optShapes=x:1x8' died with 2 errors",
        "run(['trtexec', '--onnx=' + path])\nTry trtexec --verbose.\ntrtexec --onnx=a.onnx --int8 --optShapes=x:1x8",
        "使用trtexec --onnx=a.onnx --int8 --optShapes=x:1x8 转换",
        "polygraphy run a.onnx --trt --onnxrt --tf32 --int8 --atol 1e-3 --trt-opt-shapes 'x:[1, 8]'",
        "[I] RUNNING | Command: /bin/polygraphy convert a.onnx --int8 --tf32 -o a.engine --trt-opt-shapes x:[1,8]",
        "trtexec --onnx=b.onnx\n&&&& PASSED TensorRT.trtexec # trtexec --onnx=b.onnx\ntrtexec --onnx=a.onnx --int8 --optShapes=x:1x8",
    ],
)
def test_pastes_of_one_command(text):
    assert str(command(text)) == "trtexec --onnx=a.onnx --int8 --optShapes=x:1x8"


def test_quotes_that_are_escaped_for_the_shell():
    assert str(command(r"trtexec --onnx=a.onnx --shapes=\'in:0\':2x8").flags[0]) == "--shapes='in:0':2x8"


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ("--fp16 --pool-limit workspace:2G", "--fp16 --memPoolSize=workspace:2048 --noTF32"),
        ("--tf32 --workspace 1572864 --use-dla", "--memPoolSize=workspace:1.5 --useDLACore=0"),
        ("--tf32 --layer-precisions a:float32 b:float16", "--layerPrecisions=a:fp32,b:fp16"),
        ("--tf32 --plugins a.so b.so", "--plugins=a.so --plugins=b.so"),
        ("--tf32 --input-shapes x:[2,3] y:[-1,3] z:[]", "--shapes=x:2x3,z:scalar"),
        ("--tf32 --trt-outputs mark all --fp16", "--fp16 (without Polygraphy's --trt-outputs)"),
    ],
)
def test_a_polygraphy_command_comes_out_as_trtexecs_flags(given, flags):
    assert str(command(f"polygraphy run a.onnx --trt {given}")) == f"trtexec --onnx=a.onnx {flags}"


@pytest.mark.parametrize("text", ["polygraphy run <model.onnx> --onnxrt", "polygraphy convert a.onnx -o b.onnx"])
def test_a_polygraphy_command_that_builds_nothing_is_passed_over(text):
    assert command(text) is None


@pytest.mark.parametrize("flag", ["--ni", "--refitFromOnnx", "--tuneBuildRoutes=a", "--specializeStrategyDS=eager"])
def test_flags_of_one_release_alone(flag):
    assert str(command(f"tensorrt_rtx --onnx=a.onnx {flag}").flags[0]) == flag


def test_a_windows_path_with_spaces_in_a_banner():
    assert (
        command("&&&& RUNNING TensorRT.trtexec # trtexec --onnx=C:\\My Models\\a.onnx --fp16").model
        == "C:\\My Models\\a.onnx"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--onnx=a.onnx … --fp16", "shortened"),
        ("--device=$GPU", "placeholder"),
        ("--precisionConstraints obey --fp16", "is written --precisionConstraints=obey"),
        ("--workspace 4096", "is written --workspace=4096"),
        ("--fp61", "unknown flag"),
        ("--uff=a", "only ONNX"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        command(f"trtexec {text}")


def test_a_profile_is_completed_as_trtexec_does():
    flags = command("trtexec --minShapes='a:0':1x2,s:scalar --maxShapes=a:0:4x2,s:scalar --shapes=a:0:3x2").flags
    assert read_profiles(flags) == ({"a:0": Range((1, 2), (4, 2), (4, 2)), "s": Range((), (), ())},)


def test_polygraphys_repeated_shapes_are_several_profiles():
    pasted = command("polygraphy run a.onnx --trt --trt-opt-shapes x:[1] --trt-opt-shapes x:[8]")
    assert [profile["x"].opt for profile in read_profiles(pasted.flags)] == [(1,), (8,)]


def test_releases():
    assert [release_of([f"[TensorRT v{code}]"]) for code in (8412, 100300)] == ["8.4.12", "10.3.0"]


NAMES = [name for name, role in ROLES.items() if role in (Role.BUILD, Role.PROFILE)]
VALUES = st.text("x:,'\"1-+*[]. aGM\\=\n", max_size=10) | st.sampled_from(
    ["fp16:chw", "a:fp16", "workspace:1G", "+CUDNN", "2"]
)


class EveryName(frozenset):
    def __contains__(self, name):
        return True


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(NAMES), VALUES), min_size=1, max_size=3))
def test_fuzzed_flags_become_python_or_a_usage_error(flags):
    try:
        found = command("trtexec " + " ".join(f"{name}={value}" for name, value in flags))
        ports = {"inputs": (Port("x", "float32"),), "outputs": (Port("y", "float32"),)}
        request = Request(b"", flags=bind(found.flags, ["x"], ["y"]), **ports)
        build = Build(Release("tensorrt", "10.3.0", EveryName()), request, for_candidate(request))
        compile("\n".join(statements(build)), "flags", "exec")
    except UsageError as error:
        assert str(error)


@needs_shared
def test_public_commands():
    refused = []
    for line in (SHARED / "logs" / "commands.jsonl").read_text().splitlines():
        row = json.loads(line)
        try:
            found = command(row["command"])
            assert len(found.flags) == row["command"].replace("—", "--").split("trtexec", 1)[1].count("--") - 1
        except UsageError:
            refused.append(row["note"])
    assert len(refused) == 4


@needs_shared
@pytest.mark.parametrize(
    ("thread", "flag"),
    [("dynamic-shapes", "--maxShapes=input:1x500x1539"), ("jetson-dla", "--useDLACore=0"), ("lstm-int8", "--int8")],
)
def test_forum_threads(thread, flag):
    assert flag in map(str, command((SHARED / "threads" / f"{thread}.txt").read_text()).flags)
