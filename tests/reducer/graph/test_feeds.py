import io
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from polygraphy.json import save_json

from oracles.errors import UsageError
from oracles.request import Port, Range
from oracles.sample import as_npz
from reducer.graph.feeds import check_within, read_feeds

PORTS = (Port("ids", "int64", (1, -1)), Port("scale", "float32", ()))
GOOD = {"ids": np.array([[3, 1, 4]]), "scale": np.array(0.5, np.float32)}


def assert_same(feed, expected):
    assert list(feed) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(feed[name], array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_read_whatever_its_name(tmp_path, save):
    with (tmp_path / "values.DAT").open("wb") as file:
        save(file, **GOOD)
    (feed,) = read_feeds(tmp_path / "values.DAT", PORTS)
    assert_same(feed, GOOD)


def test_an_npy_serves_a_single_input(tmp_path):
    np.save(tmp_path / "x.npy", GOOD["ids"].astype(">i8"))
    assert_same(read_feeds(tmp_path / "x.npy", PORTS[:1])[0], {"ids": GOOD["ids"]})
    with pytest.raises(UsageError, match=r"one array, but the model takes ids \(int64 1x\?\), scale"):
        read_feeds(tmp_path / "x.npy", PORTS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_polygraphy_saves_several_sets(tmp_path, encoding):
    second = {**GOOD, "ids": np.array([[9]])}
    path = tmp_path / "inputs.json"
    save_json([GOOD, second], str(path))
    path.write_text(path.read_text(), encoding)
    first_read, second_read = read_feeds(path, PORTS)
    assert_same(first_read, GOOD)
    assert_same(second_read, second)


def test_what_as_npz_writes_is_read_back(tmp_path):
    feed = {"file": np.array([1.5, 2], ml_dtypes.bfloat16), "a/b:0": np.array(True)}
    (tmp_path / "in.npz").write_bytes(as_npz(feed))
    assert_same(read_feeds(tmp_path / "in.npz", [Port("file", "bfloat16", (2,)), Port("a/b:0", "bool")])[0], feed)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"input": GOOD["ids"], "scale": GOOD["scale"]}, "lacks ids and has the unknown input; the model takes ids"),
        ({**GOOD, "scale": np.array(0.5)}, "scale is float64 scalar, but the model takes float32 scalar"),
        ({**GOOD, "ids": np.ones((2, 3), np.int64)}, r"ids is int64 2x3, but the model takes int64 1x\?"),
        ({**GOOD, "ids": np.ones(1, np.int64)}, "ids is int64 1, but"),
        ({**GOOD, "ids": [[1]]}, "ids is a list, not a numpy array"),
        ([], "holds no arrays by name"),
    ],
)
def test_a_misfit_says_what_was_expected(values, message):
    with pytest.raises(UsageError, match=message):
        read_feeds(values, PORTS)


def with_objects():
    buffer = io.BytesIO()
    np.save(buffer, GOOD)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(GOOD), "is a pickle"),
        (with_objects(), "holds Python objects"),
        (as_npz(GOOD)[:100], "is damaged"),
        (b"", "is damaged"),
        (b'[{"ids": {"tensor": "", "polygraphy_class": "Tensor"}}]', "Polygraphy's Tensor"),
    ],
    ids=["pickle", "objects", "truncated", "empty", "torch"],
)
def test_other_files_are_refused_by_name(tmp_path, data, message):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_feeds(tmp_path / "in", PORTS)


def test_values_must_fit_one_of_the_profiles():
    short, long = {"ids": Range((1, 1), (1, 2), (1, 2))}, {"ids": Range((1, 3), (1, 4), (1, 8))}
    check_within([GOOD], [short, long])
    with pytest.raises(UsageError, match="ids has shape 1x3, outside the profile's 1x1 to 1x2"):
        check_within([GOOD], [short])


def header_of(shape):
    start = io.BytesIO()
    np.lib.format.write_array_header_1_0(start, {"descr": "<i8", "fortran_order": False, "shape": shape})
    return start.getvalue()


@pytest.mark.parametrize(
    ("shape", "profiles", "message"),
    [
        ((2**30, 4), [], "ids is int64 1073741824x4, but"),
        ((1, 2**30), [{"ids": Range((1, 1), (1, 2), (1, 8))}], "outside the profile"),
        ((1, 2**30), [], "holds 8.0 GiB of values, and the limit is 2"),
    ],
)
def test_a_huge_array_is_refused_by_its_header(tmp_path, shape, profiles, message):
    """There are no values behind it, so reading them would be another error."""
    (tmp_path / "in.npy").write_bytes(header_of(shape))
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.write(tmp_path / "in.npy", "ids.npy")
    for name in ("in.npy", "in.npz"):
        with pytest.raises(UsageError, match=message):
            read_feeds(tmp_path / name, PORTS[:1], profiles)


@pytest.mark.parametrize(
    ("offset", "value", "message"), [(8, 9, "compression method"), (8, 12, "Invalid data"), (6, 1, "password")]
)
def test_an_archive_that_cannot_be_unpacked_says_why(tmp_path, offset, value, message):
    data = bytearray(as_npz(GOOD))
    data[data.index(b"PK\x01\x02") + offset + 2] = value
    (tmp_path / "in.npz").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_feeds(tmp_path / "in.npz", PORTS)
