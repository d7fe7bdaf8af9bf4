import pytest

from autotune.core.errors import InputError
from autotune.inputs.options import Options
from autotune.study import store
from autotune.sweep.request import make_request
from tests.inputs.deployments import LLAMA, saved

SCRIPT = f"export HF_TOKEN=hf_0123456789abcdefghijkl\nvllm serve {LLAMA} --max-model-len 2048 --port $PORT"


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Makes a request, and from then on shows it as a stored study."""
    options = Options(env_file=saved(tmp_path, SCRIPT), study=str(tmp_path), mode="predict", input_len=128)
    first = make_request(None, options)
    monkeypatch.setattr(store, "is_study", lambda folder: True)
    monkeypatch.setattr(store, "read_header", lambda folder: first)
    return options, first


def test_a_study_records_its_deployment_but_no_secret(started):
    options, first = started
    assert (first.spec.deployment_path, first.spec.deployment_server) == (options.env_file, LLAMA)
    assert (first.spec.secret_names, list(first.spec.left_out)) == (("HF_TOKEN",), ["--port"])
    assert "hf_0123" not in first.spec.model_dump_json()


@pytest.mark.parametrize("released", [False, True])
def test_the_same_command_keeps_the_release_and_the_defaults(started, monkeypatch, released):
    options, first = started
    first.spec = first.spec.but(defaulted=None) if released else first.spec
    monkeypatch.setattr("autotune.inputs.baseline.DEFAULT_RELEASE", "plugin-0.19")
    monkeypatch.setattr("autotune.engine.settings.DEFAULT_MAX_NUM_SEQS", 64)
    assert make_request(None, options).spec.baseline == first.spec.baseline


def test_a_setting_that_has_left_the_file_is_a_change(started, tmp_path):
    saved(tmp_path, SCRIPT.replace("--max-model-len 2048", ""))
    with pytest.raises(InputError, match="max_model_len"):
        make_request(None, started[0])


@pytest.mark.parametrize(("text", "share"), [("25%", 0.25), ("0.05", 0.05), ("100%", 1)])
def test_a_slowdown_is_a_share(tmp_path, text, share):
    options = Options(model=LLAMA, study=str(tmp_path), mode="predict", input_len=128, max_slowdown=text)
    assert make_request(None, options).spec.max_slowdown == share
    with pytest.raises(InputError, match="not a share"):
        make_request(None, Options(**options.stated() | {"max_slowdown": "10"}))
