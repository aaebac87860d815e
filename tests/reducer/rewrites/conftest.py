import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each case draws its own values, the same on every run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
