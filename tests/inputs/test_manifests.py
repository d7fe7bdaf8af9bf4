import io

import pytest

from autotune.core.errors import InputError
from autotune.inputs.files.image import release_of_image
from autotune.inputs.files.read import read_config_file, read_server, read_servers
from autotune.inputs.study_file import read_study_file
from autotune.predict.models.load import built_in_name
from tests.inputs.deployments import LLAMA, STEP, only_server, saved, setup_of

FLAGS = "[--model, a/b, --max-num-seqs, '48']"
ENV = f"[{{name: {STEP}, value: '8'}}]"
MAP = f"---\nkind: ConfigMap\nmetadata: {{name: m}}\ndata: {{{STEP}: '8', run.sh: 'vllm serve a/b \"$@\"'}}\n"


def pod(container, more=""):
    return (
        "apiVersion: v1\nkind: Pod\nmetadata: {name: chat}\nspec:\n  volumes: [{name: "
        "v, configMap: {name: m}}]\n"
        f"  containers:\n  - {{name: proxy, args: [--port, '1']}}\n  - {{name: engine, {container}}}\n{more}"
    )


# Each gives a/b a step of 8 and 48 sequences.
MANIFESTS = {
    "kubernetes": [
        pod(f"args: {FLAGS}, envFrom: [configMapRef: {{name: gone, optional: true}}], env: {ENV}"),
        pod(
            f"command: [sh, -c], args: ['mkdir x || true; exec /start.sh --model a/b "
            f"--max-num-seqs $(({STEP}*6))'], env: {ENV}"
        ),
        pod(f"args: [serve, a/b, --max-num-seqs=4$({STEP})], env: {ENV}"),
        pod(
            f"args: {FLAGS}, env: [{{name: {STEP}, valueFrom: {{configMapKeyRef: "
            f"{{name: m, key: {STEP}}}}}}}]",
            MAP,
        ),
        pod(
            f"command: [/s/run.sh, --max-num-seqs=48], volumeMounts: [{{name: v, "
            f"mountPath: /s}}], env: {ENV}",
            MAP,
        ),
    ],
    "compose": [
        "x-base: &base {environment: {VLLM_DEFRAG: , " + STEP + ": '${S:-${T:-8}}'}}\nservices:\n"
        "  tei: {image: text-embeddings-inference, command: --model-id x, environment: "
        "[PT_HPU_LAZY_MODE=1]}\n"
        "  ui: {environment: [VLLM_ENDPOINT=x]}\n  llm: {<<: *base, command: --model a/b --max-num-seqs 48}",
        f'services:\n  llm:\n    command: >\n      bash -c "n=8;\n      {STEP}=$$n vllm '
        f'serve a/b --max-num-seqs 48"',
    ],
    "kubeai": [f"kind: Model\nspec: {{url: 'hf://a/b', args: [--max-num-seq=48], env: {{{STEP}: '8'}}}}"],
    "kserve": [
        "apiVersion: serving.kserve.io/v1alpha1\nkind: ServingRuntime\nmetadata: {name: "
        "r}\nspec:\n  containers:\n"
        f"  - {{image: vllm, args: [--model=/mnt/models, --max-num-seqs=1], env: {ENV}}}\n---\n"
        "kind: InferenceService\nspec: {predictor: {model: {runtime: r, storageUri: "
        "'hf://a/b', args: [--max-num-seqs=48]}}}"
    ],
    "production-stack": [
        f"servingEngineSpec:\n  modelSpec:\n  - {{modelURL: a/b, vllmConfig: "
        f"{{maxNumSeqs: 48}}, env: {ENV}}}\n"
        "  - {modelURL: c/d, enabled: false}"
    ],
    "opea": [
        f"tgi: {{extraCmdArgs: []}}\nvllm: {{LLM_MODEL_ID: a/b, extraCmdArgs: "
        f"[--max-num-seqs, 48], env: {{{STEP}: 8}}}}",
        f"LLM_MODEL_ID: a/b\nmodelConfigs:\n  a/b: {{configMapValues: {{{STEP}: 8}}}}\n  c/d: {{}}\n"
        "defaultModelConfigs: {extraCmdArgs: [--max-num-seqs, 48]}",
    ],
    "recipe": [
        f"model: {{model_id: a/b}}\nhpu: {{serve_args: [--max-num-seqs, '48'], env: {{{STEP}: 8}}}}",
        f"engine: {{model: a/b, maxNumSeqs: 48}}\nruntime: {{environment: [{STEP}=8]}}",
    ],
}


@pytest.mark.parametrize(("form", "text"), [(form, text) for form in MANIFESTS for text in MANIFESTS[form]])
def test_each_format_gives_the_same_server(tmp_path, form, text):
    server = read_server(saved(tmp_path, text))
    settings = server.inputs.settings
    assert (server.format, server.inputs.env) == (form, {STEP: "8"})
    assert (settings["model"], settings["max_num_seqs"]) == ("a/b", 48)


def test_a_config_file_is_a_deployment_and_the_command_line_wins_over_it(tmp_path):
    config = saved(tmp_path, "model: a/b\nmax_num_seqs: 4\nenforce-eager: false\nblock-size: 256\n", "c.yaml")
    assert read_config_file(config).settings == {"model": "a/b", "max_num_seqs": 4, "block_size": 256}
    inputs = only_server(tmp_path, "vllm serve --max-num-seqs 8 --config /etc/c.yaml").inputs
    assert inputs.settings == {"model": "a/b", "max_num_seqs": 8, "block_size": 256}
    assert (inputs.origin("block_size").path, inputs.origin("block_size").line) == (config, 4)


def test_compose_reads_its_env_files(tmp_path):
    saved(tmp_path, "N=48\n", ".env")
    saved(tmp_path, f"{STEP}=8\nVLLM_DEFRAG=0\n", "tuning")
    text = (
        "services:\n  a: {env_file: tuning, environment: [VLLM_DEFRAG=1], command: '--max-num-seqs ${N:-1}'}"
    )
    inputs = only_server(tmp_path, text).inputs
    assert (inputs.env, inputs.settings) == ({STEP: "8", "VLLM_DEFRAG": "1"}, {"max_num_seqs": 48})


def test_the_words_of_a_script_in_a_manifest_have_their_own_lines(tmp_path):
    text = """\
        spec:
          containers:
          - startupProbe: {periodSeconds: 30, failureThreshold: 240}
            env: [{name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]
            command:
            - bash
            - -c
            - |
              exec vllm serve a/b --api-key $KEY \\
                --max-num-seqs 48
        """
    inputs = only_server(tmp_path, text).inputs
    assert (inputs.origin("max_num_seqs").line, inputs.probe_seconds) == (10, 7200)
    assert "VLLM_API_KEY" in inputs.secret_names


@pytest.mark.parametrize(
    "text",
    [
        "services:\n  one: {command: --model a/b -tp 1}\n  two: {command: --model c/d -tp 2}",
        "models:\n  one: {model: a/b, args: [-tp, 1]}\n  two: {model: c/d, args: [-tp, 2]}",
        "docker run --name one i --model a/b -tp 1\ndocker run --name two i --model c/d -tp 2",
    ],
)
def test_one_of_several_servers_must_be_named(tmp_path, text):
    path = saved(tmp_path, text)
    for choice in ({"select": "two"}, {"model": "c/d"}):
        assert read_server(path, **choice).inputs.settings["tensor_parallel_size"] == 2
    for choice in ({}, {"select": "three"}, {"model": "e/f"}):
        with pytest.raises(InputError, match=r"one \(a/b\), two \(c/d\).*--select"):
            read_server(path, **choice)


@pytest.mark.parametrize(
    ("container", "message"),
    [
        (f"command: [/start.sh], env: {ENV}", "the command start.sh open for --model"),
        ("image: 'r/habanalabs/vllm-0.26.0:latest'", "DRY_RUN=1"),
        ("args: [serve, a/b, --max-num-seqs=$(USERS)]", "--env USERS=VALUE"),
        (f"args: {FLAGS}, env: [{{name: {STEP}, valueFrom: {{fieldRef: x}}}}]", f"--env {STEP}=VALUE"),
    ],
)
def test_what_a_container_hides_must_be_given(tmp_path, container, message):
    with pytest.raises(InputError, match=message):
        read_config_file(saved(tmp_path, pod(container)))


def test_a_given_variable_reaches_a_containers_script(tmp_path):
    path = saved(tmp_path, pod("command: [sh, -c, 'vllm serve a/b --max-num-seqs $USERS']"))
    assert read_server(path, given={"USERS": "48"}).inputs.settings["max_num_seqs"] == 48


@pytest.mark.parametrize(
    ("text", "message"),
    [("spec:\n\tcontainers: []", "plain spaces"), ("spec:\n  {{- if .Values.a }}\n  a: 1", "helm template")],
)
def test_broken_yaml_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_config_file(saved(tmp_path, text))


def test_stdin_is_read_and_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(MANIFESTS["kubeai"][0].encode("utf-16"))))
    assert [read_config_file("-").origin(STEP).path for _ in range(2)] == ["stdin", "stdin"]


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("opea/vllm-gaudi:1.22.0", "fork-1.22"),
        ("r/1.24.1/ubuntu24.04/habanalabs/vllm-0.24.0-ptupstream-2.11.0:latest", "plugin-0.24"),
        ("r/1.22.0/ubuntu22.04/habanalabs/vllm-installer-2.7.1:latest", "fork-1.22"),
        ("r/1.22.2/ubuntu24.04/habanalabs/vllm-plugin-2.7.1:latest", "plugin-0.11"),
        ("pyt-2.6.0-1.20.0-vllm:v0.6.6.post1_gaudi-1.20.0", "fork-1.20"),
        ("10.0.0.19:5000/vllm-gaudi:v0.21.0", "plugin-0.21"),
        ("vllm-gaudi:0.40.1", "plugin-0.40"),
        ("opea/vllm-gaudi:1.4", None),
        ("vllm/vllm-openai:v0.11.0", None),
    ],
)
def test_an_image_names_its_release(image, release):
    assert release_of_image(image)[0] == release


def test_the_engine_flag_wins_over_the_image(tmp_path):
    text = f"services:\n  a: {{image: 'vllm-gaudi:1.21.0', command: --model {LLAMA}}}"
    assert setup_of(tmp_path, text).candidate.settings.engine == "fork-1.21"
    assert setup_of(tmp_path, text, engine="plugin-0.19").candidate.settings.engine == "plugin-0.19"


@pytest.mark.parametrize("text", ["spec: " + "[" * 3000, '{"a":' * 3000, "a = " + "[" * 3000])
def test_deep_nesting_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="nested too deeply"):
        (read_study_file if "=" in text else read_config_file)(saved(tmp_path, text))


def test_kserve_takes_the_runtime_that_offers_itself_and_a_model_image_by_its_tag():
    text = """\
{apiVersion: serving.kserve.io/v1alpha1, kind: ServingRuntime, metadata: {name: r}, spec: {
  supportedModelFormats: [{name: vLLM, autoSelect: true}],
  containers: [{name: c, command: [vllm, serve], args: [--model=/mnt/models, --max-num-seqs=48]}]}}
---
{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, metadata: {name: s}, spec: {predictor: {
  model: {modelFormat: {name: vLLM}, storageUri: "oci://quay.io/cars/all:llama-3.1-8b-instruct"}}}}
"""
    (server,) = read_servers("k.yaml", "---\n" + text)
    assert server.inputs.settings["max_num_seqs"] == 48
    assert built_in_name(server.inputs.settings["model"]) == "meta-llama/Llama-3.1-8B-Instruct"
