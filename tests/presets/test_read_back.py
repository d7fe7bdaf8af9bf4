import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.releases import RELEASES
from autotune.engine.settings import default_settings
from autotune.inputs.files.read import preset_engine, read_config_file
from autotune.inputs.files.shell import shell_commands
from autotune.presets import recipe_cache
from autotune.presets.quoting import shell_line, to_yaml
from autotune.presets.render import FORMATS, render_preset, write_preset
from tests.presets.studies import HOSTILE, LISTED, make_study

ENV = {"PT_HPU_LAZY_MODE": "1", "QUANT_CONFIG": "/data/fp8 a/it's $x.json", "OMP_NUM_THREADS": "8"}
ENV |= {"VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "3600"}  # a preset for several cards has at least this
EXTRA = ("--trust-remote-code", "--override-generation-config", '{"a": "$(b) ${c}"}', "--port", "8001")


def assert_reads_back(study, pick, form, folder):
    candidate = study.config(pick).candidate
    found = read_config_file(write_preset(study, pick, form, folder)[0])
    assert found.env == candidate.env
    settings = dict(found.settings)
    assert default_settings(settings.pop("engine"), **settings) == candidate.settings.but(kv_blocks=None)
    listed = found.bucket_text and parse_bucket_file(found.bucket_text, candidate.settings.engine)
    assert listed == candidate.bucket_list


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("model", ["a/b", HOSTILE], ids=["plain", "hostile"])
def test_every_format_reads_back_to_the_same_config(tmp_path, form, model):
    study = make_study(model=model, env=ENV, extra_args=EXTRA, workload=HOSTILE, tensor_parallel_size=2)
    for pick in ["recommended"] if form == "buckets" else ["recommended", "ranges", "baseline"]:
        assert_reads_back(study, pick, form, tmp_path / 'a, "b" $(c)' / pick)


@pytest.mark.parametrize("engine", RELEASES)
def test_every_release_exports_in_its_own_variables(tmp_path, engine):
    for form in ("env", "compose"):
        assert_reads_back(make_study(engine), "recommended", form, tmp_path)


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "buckets"])
@pytest.mark.parametrize("own", [None, "/scratch/recipes,False,1024", "/scratch/recipes/,True,1"])
def test_the_recipe_cache_neither_piles_up_nor_goes_stale(tmp_path, form, own):
    env = {recipe_cache.VARIABLE: own} if own else {}
    first = write_preset(make_study(env=env), "baseline", form, tmp_path)[0]
    assert read_config_file(first).env == env
    changed = make_study(env=read_config_file(first).env, block_size=256)
    key = recipe_cache.config_key(changed.spec.baseline)
    second = render_preset(changed, "baseline", form)
    assert second.count("/autotune-recipes-") == second.count(f"/autotune-recipes-{key}") == 1
    assert key not in first.read_text()


def test_a_moved_bundle_still_finds_its_bucket_file(tmp_path):
    for form in ("env", "docker"):
        name = write_preset(make_study(), "recommended", form, tmp_path / "here")[0].name
        (tmp_path / "here").rename(tmp_path / form)
        assert set(
            parse_bucket_file(read_config_file(tmp_path / form / name).bucket_text, "plugin-0.26")
        ) == set(LISTED)


@pytest.mark.parametrize("form", FORMATS)
def test_a_preset_saved_on_windows_still_reads_and_names_its_release(tmp_path, form):
    path = write_preset(make_study("plugin-0.19", device="gaudi2"), "recommended", form, tmp_path)[0]
    clean = read_config_file(path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert read_config_file(path) == clean
    assert preset_engine(path) == ("plugin-0.19", "gaudi2")


def test_a_users_own_deployment_is_a_baseline(tmp_path):
    engine = {
        "name": "engine",
        "command": ["/bin/bash", "-c", "echo hi\nexec vllm serve a/b \\\n --max-num-seqs 64"],
        "envFrom": [{"configMapRef": {"name": "tuning"}}],
        "env": [{"name": "PT_HPU_LAZY_MODE", "value": "1"}, {"name": "HF_TOKEN", "valueFrom": {}}],
    }
    deployment = {
        "kind": "Deployment",
        "spec": {"template": {"spec": {"containers": [{"name": "proxy"}, engine]}}},
    }
    tuning = {"kind": "ConfigMap", "metadata": {"name": "tuning"}, "data": {"VLLM_SKIP_WARMUP": "true"}}
    path = tmp_path / "saved"
    path.write_text(json.dumps({"kind": "List", "items": [deployment, tuning]}))
    found = read_config_file(path)
    assert found.settings == {"model": "a/b", "max_num_seqs": 64}
    assert found.env == {"VLLM_SKIP_WARMUP": "true", "PT_HPU_LAZY_MODE": "1"}
    path.write_text(yaml.safe_dump(deployment))
    with pytest.raises(InputError, match="ConfigMap tuning"):
        read_config_file(path)


def test_a_users_own_compose_file_is_a_baseline(tmp_path):
    path = tmp_path / "compose.yaml"
    path.write_text(
        "services:\n  a:\n    command: --model a/b -tp 2\n    environment: ['VLLM_DEFRAG=${D:-1}', X]\n"
    )
    found = read_config_file(path)
    assert (found.settings, found.env) == ({"model": "a/b", "tensor_parallel_size": 2}, {"VLLM_DEFRAG": "1"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# autotune preset v2: recommended\nA=1\n", "newer autotune"),
        ("services:\n  a: [\n", "not valid YAML at line 3"),
        ("services:\n  - a\n", "not laid out like"),
        ("services:\n  a:\n    image: redis\n", "no vLLM server"),
        ("services:\n  a:\n    command: serve $MODEL\n", r"leaves \$MODEL"),
        ("services:\n  a:\n    command: [server]\n", "DRY_RUN=1"),
        ('{"env": 3}', "not laid out like"),
    ],
)
def test_a_file_that_cannot_be_a_baseline_says_why(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config_file(tmp_path / "file")


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"])) | st.text("'\"\\$# \n"), min_size=1, max_size=4
    )
)
def test_any_words_survive_quoting(words):
    assert "\n" not in shell_line(words)
    assert shell_commands(shell_line(words)) == [words]
    assert yaml.safe_load(to_yaml(words)) == words
