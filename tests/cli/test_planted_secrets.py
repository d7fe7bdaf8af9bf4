"""Secrets planted in flags, a file and a log reach the engine, and nothing that is stored or printed."""

import json
from pathlib import Path

import pytest

from tests.logs.lines import at, banner
from tests.standin.rig import install
from tests.support import LLAMA_8B, autotune
from tests.sweep.support import QUICK

PLANTED = "Zq7planted"
URL = f"https://me:{PLANTED}1@hub.example/t?token={PLANTED}2"
CONFIG = json.dumps(
    {"cache_dir": f"redis://:{PLANTED}3@cache", "inductor_passes": {"password": f"{PLANTED}4"}}
)
REMOTE = f"postgres://me:{PLANTED}5@db/x"
SCRIPT = f"""
export VLLM_REMOTE_STORE='{REMOTE}' HF_TOKEN={PLANTED}6 VLLM_SPARE_TOKENS=77
vllm serve {LLAMA_8B} --api-k {PLANTED}7 --download-dir 's3://id:{PLANTED}8@bucket/models'
"""
LOGGED = {"api_key": [f"{PLANTED}9"], "revision": f"https://git.example/r?access_token={PLANTED}10"}


@pytest.mark.parametrize("mode", ["predict", "measure"])
def test_no_planted_secret_is_stored_or_printed(tmp_path, monkeypatch, mode):
    given, study = tmp_path / "given", tmp_path / "study"
    given.mkdir()
    monkeypatch.chdir(given)
    Path("serve.sh").write_text(SCRIPT)
    echo = at(1, f"VLLM_OTHER_STORE: redis://:{PLANTED}11@r") + at(2, f"OSError: cannot reach {URL}", "ERROR")
    Path("server.log").write_text(at(0, f"non-default args: {LOGGED}") + banner() + echo + "bye\n")
    rig = install(tmp_path).activate(monkeypatch) if mode == "measure" else None
    sources = (*QUICK, "--env-file", "serve.sh", "--from-log", "server.log", "--mode", mode)
    sources += ("--env", f'VLLM_EXTRA={{"secret": "{PLANTED}12"}}', *(("--trials", 1) if rig else ()))
    flags = ("--", "--tokenizer", URL, "--compilation-config", CONFIG, "--hf-tok", f"{PLANTED}13")
    try:
        runs = [autotune("sweep", *sources, "--study", study, "--json", *flags)]
    finally:
        if rig:
            rig.stop_all()
    runs += [autotune("explain", "server.log", *form) for form in ((), ("--json",))]
    runs += [autotune("sweep", *sources, "--study", study, "--max-model-len", 512, *flags)]
    runs += [autotune("predict", "--model", URL, "--max-model-len", 0, "--json")]
    presets = [
        autotune("export", study, "--pick", "baseline", "--format", form)
        for form in ("shell", "docker", "compose", "kubernetes", "helm", "json")
    ]
    stored = {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}
    assert study / "report.html" in stored, runs[0].stderr
    assert [path for path, data in stored.items() if PLANTED.encode() in data] == []
    assert [ran for ran in (*runs, *presets) if PLANTED in ran.stdout + ran.stderr] == []
    for preset in presets:
        assert preset.code == 0, preset.stderr
        for kept in ("SECRET_TOKENIZER_LOGIN", "hub.example", "VLLM_REMOTE_STORE", "VLLM_SPARE_TOKENS"):
            assert kept in preset.stdout
    if rig:
        [start] = rig.starts()
        assert {URL, CONFIG} <= set(start.argv) and start.env["VLLM_REMOTE_STORE"] == REMOTE
        assert start.env["HF_TOKEN"] == f"{PLANTED}13"
