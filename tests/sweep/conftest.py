import pytest

from tests.standin.rig import install


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """A sweep without --study writes below the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Installs a stand-in Gaudi host with the given options."""
    rigs = []

    def build(**options):
        rigs.append(install(tmp_path, **options).activate(monkeypatch))
        return rigs[-1]

    yield build
    for rig in rigs:
        rig.stop_all()
