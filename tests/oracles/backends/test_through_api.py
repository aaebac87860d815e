from types import SimpleNamespace

import pytest

from oracles.backends.polygraphy import PolygraphyBackend, _grouped
from oracles.backends.trtexec import TrtexecBackend
from oracles.flags import parse_flag


@pytest.mark.parametrize(
    ("tool", "given", "comparing", "translated"),
    [
        ("convert", "--convert-to trt --output a.plan --fp16", False, "--fp16 --noTF32"),
        (
            "convert",
            "--tf32 --strongly-typed --plugins a.so b.so",
            False,
            "--stronglyTyped --plugins=a.so --plugins=b.so",
        ),
        ("convert", "--tf32 --int8", False, "--int8 --calib=absent.cache"),
        ("convert", "--trt-config-script mine.py", False, None),
        ("run", "--onnxrt", False, None),
        ("run", "--trt --tf32", False, ""),
        ("run", "--trt --onnxrt --tf32 --atol 0.1", True, ""),
        ("run", "--trt --tf32", True, None),  # which compares nothing, so it would pass what the API finds wrong
        ("run", "--trt --validate", True, None),
    ],
)
def test_polygraphy_s_flags(tool, given, comparing, translated):
    flags = PolygraphyBackend.api_flags(SimpleNamespace(tool=tool), tuple(_grouped(given.split())), comparing)
    assert (None if flags is None else " ".join(map(str, flags))) == translated


@pytest.mark.parametrize(
    ("given", "translated"), [("--fp16 --saveEngine=a.plan --warmUp=0", "--fp16"), ("--fp16 --vendorSwitch", None)]
)
def test_trtexec_s_flags(given, translated):
    flags = TrtexecBackend.api_flags(None, tuple(map(parse_flag, given.split())), comparing=False)
    assert (None if flags is None else " ".join(map(str, flags))) == translated
