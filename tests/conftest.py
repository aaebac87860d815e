import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def model(tmp_path):
    """The path of a small model that really fails."""
    from tests.support import failing_model, saved

    return saved(failing_model(), tmp_path)
