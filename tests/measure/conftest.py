import pytest

from tests.standin.rig import install


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Installs a stand-in host with the given options, and checks that the test leaves no engine on it."""
    rigs = []

    def make(**options):
        rigs.append(install(tmp_path, **options).activate(monkeypatch))
        return rigs[-1]

    yield make
    for rig in rigs:
        left = rig.running()
        rig.stop_all()
        assert not left
