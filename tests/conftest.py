import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_inherited_engine_env(monkeypatch):
    """The shell's engine variables would become every test's baseline."""
    for name in list(os.environ):
        if name.startswith(("VLLM_", "PT_HPU_", "HABANA_")) or name == "QUANT_CONFIG":
            monkeypatch.delenv(name)


def pytest_collection_modifyitems(items):
    """Real vLLM and whole sweeps take longest, so they start first."""
    first = ("tests/realcpu/", "tests/sweep/", "tests/cli/")
    items.sort(key=lambda item: [*map(item.nodeid.startswith, first), True].index(True))
