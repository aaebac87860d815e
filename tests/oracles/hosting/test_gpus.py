import pytest

from oracles.errors import UsageError
from oracles.hosting.gpus import Gpus

TWO = ((8, 6), (8, 6))


@pytest.mark.parametrize(
    ("gpus", "asked", "meant"),
    [
        (Gpus(("4", "5"), TWO), "1 0", "5 4"),
        (Gpus(("4", "5"), TWO), "4 5", "4 5"),
        (Gpus(None, TWO), "0 1", "0 1"),
        (Gpus(None, TWO), "GPU-8932f937", "GPU-8932f937"),
        (Gpus(None, None), "2 5", "2 5"),
    ],
)
def test_devices_count_within_the_allotment(gpus, asked, meant):
    assert gpus.resolve(asked.split()) == tuple(meant.split())


@pytest.mark.parametrize(
    ("gpus", "asked", "message"),
    [
        (Gpus(("4", "5"), TWO), "0 2", "numbered 0 to 1 within CUDA_VISIBLE_DEVICES=4,5"),
        (Gpus(None, TWO[:1]), "1", "there is only GPU 0"),
        (Gpus((), None), "0", "there is no GPU"),
        (Gpus(None, None), "first", "named by its number"),
    ],
)
def test_a_device_that_is_not_there_is_refused(gpus, asked, message):
    with pytest.raises(UsageError, match=message):
        gpus.resolve(asked.split())
