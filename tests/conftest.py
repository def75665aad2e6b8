import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of samples and known answers, whose licences keep it out of the repository."""
    folder = os.environ.get("NERFDETS_TEST_DATA")
    if not folder:
        pytest.skip("NERFDETS_TEST_DATA is not set")
    return Path(folder).resolve()
