import pytest

from oracles.binding import bind, for_candidate, read_calibration
from oracles.errors import UsageError
from oracles.flags import Flag, build_flags, known_flags
from oracles.request import Port, Request

CACHE = "TRT-8601-EntropyCalibration2\ninput:0: 3c010a14\n(Unnamed Layer* 1) [Größe]_output: 0\n"


def cache_flag(tmp_path, data):
    (tmp_path / "cache").write_bytes(data)
    return Flag("--calib", (str(tmp_path / "cache"),))


@pytest.mark.parametrize(
    "data",
    [CACHE.encode(), CACHE.encode("utf-16"), CACHE.encode("utf-8-sig"), f"\n{CACHE}\n".replace("\n", " \r\n").encode()],
)
def test_a_cache_reads_alike_however_it_was_saved(tmp_path, data):
    entries = (("input:0", "3c010a14"), ("(Unnamed Layer* 1) [Größe]_output", "0"))
    assert read_calibration(cache_flag(tmp_path, data)) == Flag(
        "--calib", ("TRT-8601-EntropyCalibration2",), "tensor", entries
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ("x: 3c010a14\n", "is not a calibration cache"),
        (CACHE + "y: 0.0078\n", "line 4 is not of the form"),
    ],
)
def test_a_cache_that_cannot_be_meant_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_calibration(cache_flag(tmp_path, text.encode()))


@pytest.mark.parametrize(
    ("given", "names", "has_int64", "written"),
    [
        ("fp16:hwc8,fp32:chw", "a new", True, ["--inputIOFormats=fp16:hwc8,int64:chw"]),
        ("fp16:hwc8,fp32:chw", "a new", False, ["--inputIOFormats=fp16:hwc8,int32:chw"]),
        ("hwc8,chw", "a new", True, ["--inputIOFormats=hwc8,chw"]),
        ("hwc8,chw", "new other", True, []),
    ],
)
def test_a_new_port_gets_a_format_that_its_release_takes(given, names, has_int64, written):
    flags = bind(known_flags([f"--inputIOFormats={given}"]), ["a", "b"], [])
    request = Request(b"", inputs=tuple(Port(name, "int64") for name in names.split()), flags=flags)
    assert list(map(str, for_candidate(request, has_int64))) == written


def test_the_flags_of_release_11_are_known():
    words = "--greenContext=8 --dlaWorkspaceAllocationStrategy=static --dumpCheckerBlob=a --saveEngineSo=a.so"
    assert [flag.name for flag in build_flags(known_flags(words.split()))] == ["--greenContext"]
