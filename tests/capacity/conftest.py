import pytest

from tests.capacity.studies import bursty, make_study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("plan") / "study", bursty())
