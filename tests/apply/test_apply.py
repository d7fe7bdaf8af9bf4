import json
import os
import subprocess
from dataclasses import replace

import pytest
import yaml

from autotune.apply.plan import plan_edits
from autotune.core.errors import InputError
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve
from autotune.presets.recipe_cache import config_key
from autotune.presets.render import write_preset
from autotune.sweep.spec import build_spec
from tests.apply.checks import apply_and_check, check_schema, with_picks
from tests.apply.deployments import STALE, Layout, production_stack
from tests.presets.studies import make_study, save
from tests.presets.test_whole_config import helm_template
from tests.support import LLAMA_8B, autotune

STUDY = make_study()
ARGS = f"{LLAMA_8B} --max-model-len 4096 --max-num-seqs 32"
SERVE = f"vllm serve {ARGS}"


@pytest.fixture
def saved(tmp_path):
    def save_as(name, text):
        (tmp_path / "repo").mkdir(exist_ok=True)
        (tmp_path / "repo" / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "repo" / name

    return save_as


def workload(*containers, rest=()):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": list(containers)}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    own = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "llm"}, "spec": spec}
    return yaml.safe_dump_all(json.loads(json.dumps([own, *rest])), sort_keys=False)


def containers_of(path):
    return next(yaml.safe_load_all(path.read_text()))["spec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize(
    "script",
    [
        "export VLLM_SKIP_WARMUP=true && {serve}",
        "export A=1 VLLM_SKIP_WARMUP=true B=2; {serve}",
        "if true; then\n  export VLLM_SKIP_WARMUP=true\nfi\n{serve}",
        "if true; then export VLLM_SKIP_WARMUP=true; fi\ncd / && {serve} | cat",
        "export VLLM_SKIP_WARMUP=true\nVLLM_SKIP_WARMUP=1 {serve} &\nwait",
        'export VLLM_DECODE_BS_BUCKET_MAX=32\nexec {serve} --max-num-seqs "$VLLM_DECODE_BS_BUCKET_MAX"',
        "export VLLM_SKIP_WARMUP=true\nA=1\nenv -i PATH=$PATH nice {serve}",
        "time {serve}",
        "set -a\nVLLM_SKIP_WARMUP=true\nset +a\n{serve}",
        'export VLLM_SKIP_WARMUP=true\nCMD="{serve}"\neval "$CMD"',
        "bash -c 'VLLM_SKIP_WARMUP=true {serve}'",
        'export VLLM_SKIP_WARMUP=true\nbash -c "{serve}"',
    ],
)
def test_bash_itself_starts_the_pick_from_any_folder(saved, tmp_path, script):
    path = saved("serve.sh", script.format(serve=SERVE) + "\n")
    plan_edits(STUDY, "recommended", path).write()
    moved = path.parent.rename(tmp_path / "moved here")
    (tmp_path / "vllm").write_text(
        '#!/bin/sh\necho "$@"; env | grep ^VLLM_; cat "$VLLM_BUCKETING_FROM_FILE"\n'
    )
    (tmp_path / "vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    ran = subprocess.run(
        ["bash", "moved here/serve.sh"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert ran.stdout.startswith(f"serve {ARGS}") and "(32, 1, 8192)" in ran.stdout, ran.stderr
    assert "SKIP_WARMUP" not in ran.stdout and "BUCKET_MAX" not in ran.stdout
    assert plan_edits(STUDY, "recommended", moved / "serve.sh").changed == []


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252", "utf-8-sig"])
def test_a_file_keeps_its_encoding_line_ends_mode_and_link(saved, tmp_path, encoding):
    head, tail = "# café\r\nexport A=1\n", f"{SERVE}"
    path = saved("serve.sh", f"{head}export VLLM_SKIP_WARMUP=true\r\n{tail}".encode(encoding))
    path.chmod(0o750)
    (link := tmp_path / "link.sh").symlink_to(path)
    plan_edits(STUDY, "baseline", link).write()
    assert path.read_bytes() == (head + tail).encode(encoding)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o750


def test_the_rest_of_the_pick_is_set_too(saved):
    ranges = STUDY.config("ranges").candidate
    settings = ranges.settings.but(max_num_batched_tokens=1024, enable_prefix_caching=False)
    study = with_picks(
        STUDY, safe=ranges.but(settings=settings, env=ranges.env | {"VLLM_CONTIGUOUS_PA": "false"})
    )
    path = saved(
        "serve.sh", f"N=2048\n{SERVE} --enable-prefix-caching --max-num-batched-tokens $N\necho $N\n"
    )
    apply_and_check(study, "safe", path)
    assert path.read_text().endswith("--no-enable-prefix-caching --max-num-batched-tokens 1024\necho $N\n")
    apply_and_check(study, "baseline", path)


def test_a_config_map_that_a_sidecar_reads_stays_as_it_is(saved):
    source = {"envFrom": [{"configMapRef": {"name": "all"}}]}
    data = {"VLLM_SKIP_WARMUP": "true", "VLLM_DECODE_BS_BUCKET_MIN": "1", "PT_HPU_LAZY_MODE": "0"}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "all"}, "data": data}
    sidecar = {"name": "proxy", "image": "envoy", **source}
    path = saved(
        "llm.yaml", workload({"name": "llm", "command": SERVE.split(), **source}, sidecar, rest=[config_map])
    )
    apply_and_check(make_study(env={"PT_HPU_LAZY_MODE": "0"}), "ranges", path)
    assert containers_of(path)[1] == sidecar and list(yaml.safe_load_all(path.read_text()))[1] == config_map
    check_schema(path, "kubernetes")


def test_variables_in_a_containers_own_script_are_edited_there(saved):
    script = f"export VLLM_SKIP_WARMUP=true\nexport VLLM_DECODE_BS_BUCKET_MIN=1\nexec {SERVE}\n"
    engine = {"name": "llm", "command": ["sh", "-c"], "args": ["SCRIPT"]}
    block = "|\n" + "".join(f"          {line}\n" for line in script.splitlines())
    path = saved("llm.yaml", workload(engine).replace("SCRIPT\n", block))
    apply_and_check(STUDY, "ranges", path)
    assert containers_of(path)[0]["args"] == [f"export VLLM_DECODE_BS_BUCKET_MIN=4\nexec {SERVE}\n"]


@pytest.mark.parametrize(("stated", "expected"), [(720, 720), (6, 300)])
def test_a_probe_is_only_ever_raised(saved, stated, expected):
    probe = {"tcpSocket": {"port": 8000}, "failureThreshold": stated}
    path = saved("llm.yaml", workload({"name": "llm", "command": SERVE.split(), "startupProbe": probe}))
    apply_and_check(STUDY, "ranges", path)
    assert expected <= containers_of(path)[0]["startupProbe"]["failureThreshold"] <= max(stated, 400)


def test_a_variable_that_another_server_shares_is_hidden_and_can_come_back(saved):
    path = saved("serve.sh", f"export VLLM_DECODE_BS_BUCKET_STEP=8\n{SERVE} &\nvllm serve other/model\n")
    for pick in ("recommended", "ranges"):
        apply_and_check(STUDY, pick, path)


@pytest.mark.parametrize("form", ["env", "docker", "compose", "kubernetes", "helm"])
def test_an_exported_preset_takes_the_next_pick_with_a_new_recipe_cache(tmp_path, form):
    path = write_preset(STUDY, "recommended", form, tmp_path / "preset")[0]
    apply_and_check(STUDY, "ranges", path)
    assert f"recipes-{config_key(STUDY.config('ranges').candidate)}" in path.read_text()
    assert "/etc/autotune" not in path.read_text()


def test_compose_overrules_an_env_file_without_editing_it(saved):
    saved("all.env", "VLLM_SKIP_WARMUP=true\nVLLM_DECODE_BS_BUCKET_MIN=1\nVLLM_PROMPT_CTX_BUCKET_MAX=8\n")
    path = saved("compose.yaml", f"services:\n  llm:\n    env_file: all.env\n    command: {SERVE}\n")
    assert apply_and_check(STUDY, "ranges", path).changed == [path]


def test_the_real_chart_renders_edited_values_as_the_pick(saved, tmp_path):
    layout = Layout(STALE, ARGS.split()[1:], style=0, quote="", comment="", neighbour=False)
    path = saved(
        "values.yaml", production_stack(layout) + "    replicaCount: 1\n    resources: {limits: {cpu: 1}}\n"
    )
    apply_and_check(STUDY, "recommended", path)
    rendered = saved("all.yaml", yaml.safe_dump_all(helm_template(path, tmp_path)))
    assert plan_edits(STUDY, "recommended", rendered).diff.count("\n+ ") == 1  # the chart's fixed deadline


def test_the_diff_shows_no_secret(saved):
    data = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"x": "swordfish"}}
    env = [{"name": "DB_PASSWORD", "value": "swordfish"}]
    engine = {"name": "llm", "command": SERVE.split()}
    for text in (workload(engine, rest=[data]), workload(engine, {"name": "db", "env": env})):
        assert "swordfish" not in apply_and_check(STUDY, "recommended", saved("llm.yaml", text)).diff
    path = saved("serve.sh", f"VLLM_SKIP_WARMUP=true {SERVE} --api-key fish\n")
    edits = apply_and_check(STUDY, "ranges", path)
    assert "fish" not in edits.diff and "diff_for_reading" in [note.code for note in edits.notes]
    assert path.read_text().endswith("--api-key fish\n")


INTEL = "vault.habana.ai/gaudi-docker/1.24.1/ubuntu24.04/habanalabs/vllm-0.26.0-ptupstream-2.11.0:latest"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.sh", SERVE.replace(LLAMA_8B, "other/model"), "serves other/model"),
        ("a.sh", f"{SERVE} -tp 2", "--tensor-parallel-size is 2, not 1"),
        ("a.sh", SERVE.replace(" --max-num-seqs 32", ""), "--max-num-seqs is 256 by default, not 32"),
        ("a.sh", f"PT_HPU_LAZY_MODE=1 {SERVE}", "PT_HPU_LAZY_MODE"),
        ("a.sh", f"{SERVE} --enforce-eager", "--enforce-eager"),
        ("a.sh", f"{SERVE} &\n{SERVE} --port 1", "--select"),
        ("a.sh", "export VLLM_SKIP_WARMUP=true\n./start", "none that is seen to start"),
        ("a.sh", f"docker run -e MODEL={LLAMA_8B} {INTEL}", "entrypoint"),
        ("a.yaml", f"model: {LLAMA_8B}\nmax-model-len: 4096\nmax-num-seqs: 32\n", "holds only arguments"),
        (
            "a.yaml",
            f"LLM_MODEL_ID: {LLAMA_8B}\nextraCmdArgs: {json.dumps(ARGS.split()[1:])}\n",
            "--pick ranges",
        ),
    ],
)
def test_what_cannot_be_done_safely_is_refused(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        plan_edits(STUDY, "recommended", saved(name, text + "\n"))


def study_of_file_with_model(path):
    options = Options(env_file=str(path), model=LLAMA_8B, engine="plugin-0.26")
    described = build_spec("predict", resolve(options), options).deployment_model
    return replace(STUDY, spec=STUDY.spec.but(deployment_model=described))


@pytest.mark.parametrize("served", ["acme/private-tune", "/mnt/models"])
def test_a_model_that_only_the_flag_could_describe_is_still_the_files(saved, served):
    path = saved("a.sh", SERVE.replace(LLAMA_8B, served) + "\n")
    study = study_of_file_with_model(path)
    edits = plan_edits(study, "recommended", path)
    edits.write()
    assert f"serve {served} " in path.read_text() and "model_described" in [n.code for n in edits.notes]
    with pytest.raises(InputError, match="serves acme/other"):
        plan_edits(study, "recommended", saved("a.sh", SERVE.replace(LLAMA_8B, "acme/other") + "\n"))


def test_a_what_if_with_another_model_is_not_applied(saved):
    path = saved("a.sh", SERVE.replace(LLAMA_8B, "Qwen/Qwen3-8B") + "\n")
    with pytest.raises(InputError, match="serves Qwen/Qwen3-8B"):
        plan_edits(study_of_file_with_model(path), "recommended", path)


def test_the_command_writes_only_when_told_to(saved, tmp_path):
    study, path = save(STUDY, tmp_path / "study"), saved("serve.sh", f"{SERVE}\n")
    assert "+++ b/" in autotune("apply", study, path).stdout
    assert list(path.parent.iterdir()) == [path] and path.read_text() == f"{SERVE}\n"
    done = json.loads(autotune("apply", study, path, "--write", "--json").stdout)
    assert sorted(done["changed"]) == sorted(map(str, path.parent.iterdir())) and len(done["changed"]) == 2
    assert json.loads(autotune("apply", study, path, "--write", "--json").stdout)["changed"] == []


def test_a_batch_job_names_its_bucket_file_in_full_as_it_runs_from_a_copy(saved):
    path = saved("job.sh", f"#!/bin/bash\n#SBATCH --nodes=1\n{SERVE}\n")
    edits = plan_edits(STUDY, "recommended", path)
    edits.write()
    assert path.read_text().splitlines()[1] == "#SBATCH --nodes=1"
    assert f"={edits.changed[1]}\n" in path.read_text()
    plan_edits(STUDY, "ranges", path).write()
    assert "AUTOTUNE_BUCKETS" not in path.read_text()


def test_no_bucket_file_is_left_to_the_environment_of_tmux(saved):
    with pytest.raises(InputError, match="tmux server"):
        plan_edits(STUDY, "recommended", saved("s.sh", f'tmux new -d "{SERVE}"\n'))


def test_warm_up_that_is_switched_on_in_so_many_words_stays_so(saved):
    path = saved("serve.sh", f"export VLLM_SKIP_WARMUP=false\n{SERVE}\n")
    plan_edits(STUDY, "recommended", path).write()
    assert "\nexport VLLM_SKIP_WARMUP=false\n" in path.read_text() and "FROM_FILE" in path.read_text()
