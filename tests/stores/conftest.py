import os

import pytest

from bench.stores.databases import new_postgres


@pytest.fixture
def postgres():
    """The address of an empty database."""
    if not (server := os.environ.get("VESTIGE_TEST_POSTGRES")):
        pytest.skip("VESTIGE_TEST_POSTGRES is not set; .ci/with-postgres starts a server")
    return new_postgres(server)
