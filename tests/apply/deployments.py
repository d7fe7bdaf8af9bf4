"""Generated deployments of every format, each serving `make_study`'s model beside things that must stay."""

import json
import textwrap
from dataclasses import dataclass

import yaml
from hypothesis import strategies as st

from tests.support import LLAMA_8B

SECRET = "swordfish-0123"
ARGS = ["--max-model-len", "4096", "--max-num-seqs=32"]
OWN = {"PT_HPU_LAZY_MODE": "0", "VLLM_RPC_TIMEOUT": "100000"}
STALE = {
    "VLLM_SKIP_WARMUP": "true",
    "VLLM_EXPONENTIAL_BUCKETING": "false",
    "VLLM_DECODE_BS_BUCKET_STEP": "8",
    "VLLM_PROMPT_QUERY_BUCKET_MAX": "1024",
}


@dataclass
class Layout:
    env: dict
    args: list
    style: int
    quote: str
    comment: str
    neighbour: bool

    def lines(self, form, indent=0):
        rows = (
            form.format(name=name, value=f"{self.quote}{value}{self.quote}")
            for name, value in self.env.items()
        )
        return textwrap.indent("".join(f"{row}\n" for row in rows), " " * indent)

    def table(self, indent):
        return self.quoted().lines("{name}: {value}" + self.comment, indent)

    def entries(self, indent):
        forms = ("- name: {name}\n  value: {value}", "- {{name: {name}, value: {value}}}")
        return self.quoted().lines(forms[self.style % 2] + self.comment, indent)

    def quoted(self):
        return Layout(**vars(self) | {"quote": self.quote or '"'})

    def arguments(self, indent, *first):
        words = [*first, *self.args]
        if self.style % 2:
            return f" {json.dumps(words)}"
        return "".join(f"\n{' ' * indent}- {json.dumps(word)}" for word in words)


@st.composite
def layouts(draw):
    stale = draw(st.lists(st.sampled_from(sorted(STALE)), unique=True))
    pairs = [*OWN.items(), ("HF_TOKEN", SECRET), *((name, STALE[name]) for name in stale)]
    return Layout(
        env=dict(draw(st.permutations(pairs))),
        args=ARGS
        + draw(
            st.sampled_from([[], ["--max-num-batched-tokens", "2048"], ["--max_num_batched_tokens=2048"]])
        ),
        style=draw(st.integers(0, 3)),
        quote=draw(st.sampled_from(["", '"', "'"])),
        comment=draw(st.sampled_from(["", "  # café: keep"])),
        neighbour=draw(st.booleans()),
    )


def env_file(layout):
    forms = ("{name}={value}", "export {name}={value}", "setenv {name} {value}", "{name}={value}")
    return "# ours\n" + layout.lines(forms[layout.style] + layout.comment)


def shell(layout):
    serve = f"vllm serve {LLAMA_8B} \\\n  " + " \\\n  ".join(layout.args)
    exports = layout.lines("export {name}={value}" + layout.comment)
    body = [
        f"{exports}\n# start\n{serve}",
        layout.lines("{name}={value} \\") + serve + " \\\n  > /dev/stdout",
        f"if [ 1 = 1 ]; then\n{textwrap.indent(exports, '  ')}fi\nexec {serve}",
        f"start() {{\n  env \\\n{layout.lines('{name}={value} ' + chr(92), 4)}    {serve}\n}}\nstart",
    ][layout.style]
    other = "\nvllm serve other/model --port 8001" * (layout.neighbour and layout.style != 2)
    return f"#!/bin/bash\nset -e\n\ncd /\n{body}{other}\n"


def docker(layout):
    forms = (
        "-e {name}={value} \\",
        "--env {name}={value} \\",
        "--env={name}={value} \\",
        "-e {name}={value} \\",
    )
    health = "  --health-cmd true \\\n  --health-start-period 30s \\\n" * layout.neighbour
    serve = f"  --entrypoint vllm \\\n  mine:1 serve {LLAMA_8B} \\\n  " + " \\\n  ".join(layout.args)
    return f"#!/bin/sh\ndocker run --rm \\\n{layout.lines(forms[layout.style], 2)}{health}{serve}\n"


def compose(layout):
    listed = Layout(**vars(layout) | {"quote": ""}).lines("- {name}={value}" + layout.comment, 6)
    env = [f"\n{layout.table(6)}", f"\n{listed}", "\n      <<: *shared\n", " *shared\n"][layout.style]
    shared = f"x-env: &shared\n{layout.table(2)}" * (layout.style > 1)
    other = f"  other:\n    image: mine:1\n    command: vllm serve other/model\n    environment:{env}"
    return (
        f"{shared}services:\n  llm:\n    image: mine:1\n    environment:{env}"
        f"    command:{layout.arguments(6, 'vllm', 'serve', LLAMA_8B)}\n"
        "    healthcheck:\n      test: [CMD, 'true']\n      retries: 5\n\n" + other * layout.neighbour
    )


def kubernetes(layout):
    mapped = layout.style == 2
    env = (
        "        envFrom:\n        - configMapRef: {name: tuning}\n"
        if mapped
        else f"        env:\n{layout.entries(8)}"
    )
    probe = ["startupProbe", "livenessProbe"][layout.style % 2]
    text = (
        "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: llm\n  namespace: team\nspec:\n"
        "  selector:\n    matchLabels: {app: llm}\n  template:\n    metadata:\n      labels: {app: llm}\n"
        "    spec:\n      containers:\n      - name: llm\n        image: mine:1\n"
        f"        command: [vllm, serve]\n        args:{layout.arguments(8, LLAMA_8B)}\n{env}"
        f"        {probe}:\n          httpGet: {{path: /health, port: 8000}}\n          failureThreshold: 9\n"
    )
    text += "      - name: proxy\n        image: envoy:1\n" * layout.neighbour
    if mapped:
        text += f"---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: tuning\ndata:\n{layout.table(2)}"
    return text


def kubernetes_json(layout):
    documents = list(yaml.safe_load_all(kubernetes(layout)))
    listed = {"apiVersion": "v1", "kind": "List", "items": documents}
    return json.dumps(listed if len(documents) > 1 or layout.neighbour else documents[0], indent=2) + "\n"


def kserve(layout):
    return (
        "apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\nmetadata:\n  name: llm\nspec:\n"
        "  predictor:\n    containers:\n      - name: kserve-container\n        image: mine:1\n"
        f"        command: [vllm, serve]\n        args:{layout.arguments(10, LLAMA_8B)}\n"
        f"        env:\n{layout.entries(10)}"
    )


def kubeai(layout):
    return (
        f"apiVersion: kubeai.org/v1\nkind: Model\nmetadata:\n  name: llm\nspec:\n  url: hf://{LLAMA_8B}\n"
        f"  engine: VLLM\n  args:{layout.arguments(4)}\n  env:\n{layout.table(4)}  minReplicas: 1\n"
    )


def production_stack(layout):
    return (
        f"servingEngineSpec:\n  modelSpec:\n  - name: llm\n    repository: mine\n    tag: '1'\n"
        f"    modelURL: {LLAMA_8B}\n    vllmConfig:\n      enablePrefixCaching: true\n"
        f"      extraArgs:{layout.arguments(8)}\n    env:\n{layout.entries(6)}"
    ) + "  - name: other\n    repository: mine\n    tag: '1'\n    modelURL: other/model\n" * layout.neighbour


def opea(layout):
    probe = "startupProbe:\n  failureThreshold: 9\n"
    if not layout.neighbour:
        return f"LLM_MODEL_ID: {LLAMA_8B}\nextraCmdArgs:{layout.arguments(2)}\nenv:\n{layout.table(2)}{probe}"
    rest = f"    configMapValues:\n{layout.table(6)}    extraCmdArgs:{layout.arguments(6)}\n"
    return f'LLM_MODEL_ID: ""\nmodelConfigs:\n  "{LLAMA_8B}":\n{rest}  other/model:\n{rest}{probe}'


# The file's name, its text, and the format that it is read as.
FORMATS = {
    "env": ("vllm.env", env_file, "env"),
    "shell": ("serve.sh", shell, "shell"),
    "docker": ("run.sh", docker, "docker"),
    "compose": ("compose.yaml", compose, "compose"),
    "kubernetes": ("llm.yaml", kubernetes, "kubernetes"),
    "kubernetes-json": ("llm.json", kubernetes_json, "kubernetes"),
    "kserve": ("llm.yaml", kserve, "kserve"),
    "kubeai": ("llm.yaml", kubeai, "kubeai"),
    "production-stack": ("values.yaml", production_stack, "production-stack"),
    "opea": ("values.yaml", opea, "opea"),
}
