"""Helm values, read as each chart's templates use them."""

from collections.abc import Iterator
from typing import Literal

from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.documents import Yaml, as_text, dig
from autotune.inputs.files.found import FoundServer
from autotune.inputs.files.image import is_vllm_image
from autotune.inputs.files.manifests.container import (
    ContainerReader,
    image_of,
    keyed_flags,
    without_templates,
)
from autotune.inputs.files.manifests.placed import PlacedServer
from autotune.inputs.files.manifests.pod import Cluster
from autotune.inputs.files.server import KeyPath
from autotune.inputs.files.unknown import is_known, unknown

_STACK_FLAGS = {
    "maxModelLen": "--max-model-len",
    "dtype": "--dtype",
    "tensorParallelSize": "--tensor-parallel-size",
    "maxNumSeqs": "--max-num-seqs",
    "gpuMemoryUtilization": "--gpu-memory-utilization",
    "maxLoras": "--max-loras",
    "runner": "--runner",
    "convert": "--convert",
}
_STACK_SWITCHES = {"enableLoRA": "--enable-lora", "enableTool": "--enable-auto-tool-choice"}
_STACK_OWN_FLAGS = {"toolCallParser": "--tool-call-parser", "modelRevision": "--revision"}
# The only keys that OPEA's vllm chart makes variables of. Others go in its `env`.
_OPEA_VARIABLES = (
    "VLLM_CPU_KVCACHE_SPACE",
    "VLLM_SKIP_WARMUP",
    "PT_HPU_ENABLE_LAZY_COLLECTIVES",
    "OMPI_MCA_btl_vader_single_copy_mechanism",
    "VLLM_TORCH_PROFILER_DIR",
    "PT_HPUGRAPH_DISABLE_TENSOR_CACHE",
)


def _reader(cluster: Cluster, values: Yaml) -> ContainerReader:
    mounts, volumes = (
        values.get(f"extra{key}") or values.get(key[0].lower() + key[1:])
        for key in ("VolumeMounts", "Volumes")
    )
    return cluster.reader({"volumeMounts": mounts}, {"volumes": volumes}, values.get("podAnnotations"))


def read_production_stack(cluster: Cluster, values: Yaml, path: KeyPath) -> Iterator[PlacedServer]:
    shared, top = values["servingEngineSpec"], (*path, "servingEngineSpec")
    for index, spec in enumerate(shared.get("modelSpec") or ()):
        if not spec.get("enabled", True):
            continue
        at, reader = (*top, "modelSpec", index), _reader(cluster, spec)
        reader.add_table(shared.get("configs"), (*top, "configs"))
        cluster.add_variables(reader, {"env": shared.get("env")}, top)
        for name, value in (("VLLM_API_KEY", shared.get("vllmApiKey")), ("HF_TOKEN", spec.get("hf_token"))):
            if value:
                reader.assign(name, value if isinstance(value, str) else unknown("a Secret"), "elsewhere")
        cluster.add_variables(reader, {"env": spec.get("env")}, at)
        arguments = reader.words(["--model", spec["modelURL"], *_stack_arguments(spec)], reader.expanded)
        found = reader.serving(arguments, image_of(spec.get("repository"), spec.get("tag")))
        if (cache := found.env.get("HF_HUB_CACHE", "")).endswith("/hub") and is_known(cache):
            found.env["HF_HOME"] = found.env.pop("HF_HUB_CACHE").removesuffix("/hub")
        found.names = tuple(filter(None, [str(as_text(spec.get("name")))]))
        yield PlacedServer(found, "production-stack", at, (*at, "env"), (*at, "vllmConfig", "extraArgs"))


def _stack_arguments(spec: Yaml) -> list[str]:
    config = spec.get("vllmConfig") or {}
    arguments = [flag for key, flag in _STACK_SWITCHES.items() if spec.get(key)]
    for key, flag in (("enableChunkedPrefill", "chunked-prefill"), ("enablePrefixCaching", "prefix-caching")):
        if key in config or (config and key == "enablePrefixCaching"):
            switch = f"--{'' if config.get(key) else 'no-'}enable-{flag}"
            arguments.append(located(switch, origin_of(config.get(key))))
    own = keyed_flags(spec, _STACK_OWN_FLAGS)
    return [*arguments, *keyed_flags(config, _STACK_FLAGS), *(config.get("extraArgs") or ()), *own]


def read_opea(cluster: Cluster, values: Yaml, path: KeyPath) -> Iterator[PlacedServer]:
    """The vllm chart's own values, or its section in those of an application's chart."""
    sections = [(path, values)] + [((*path, str(as_text(key))), each) for key, each in values.items()]
    for at, section in sections:
        if not isinstance(section, dict) or not section.get("enabled", True):
            continue
        repository = as_text(dig(section, "image", "repository"))
        named = "vllm" in str(at[-1]) and section.keys() & {"LLM_MODEL_ID", "extraCmdArgs", "accelDevice"}
        if isinstance(section.get("modelConfigs"), dict):
            yield from _model_sections(cluster, section, at)
        elif is_vllm_image(repository) or (
            not repository and (named or (at == path and "extraCmdArgs" in section))
        ):
            yield _opea_section(cluster, section, at)


def _opea_server(
    reader: ContainerReader, values: Yaml, arguments: list[str], model: str | None
) -> FoundServer:
    image = image_of(dig(values, "image", "repository"), dig(values, "image", "tag"))
    text = (
        f"{reader.file} is read without the chart's own defaults and any --set. "
        "For those too: helm template ... | autotune ... --env-file -"
    )
    reader.notes.append(Message("chart_values_alone", text))
    return reader.serving([*map(without_templates, arguments), *(["--model", model] if model else [])], image)


def _opea_section(cluster: Cluster, values: Yaml, at: KeyPath) -> PlacedServer:
    reader = _reader(cluster, values)
    reader.add_table({name: values[name] for name in _OPEA_VARIABLES if values.get(name)}, at)
    reader.add_table(values.get("env"), (*at, "env"))
    if names := ", ".join(
        key for key in map(as_text, values) if is_engine_variable(key) and key not in _OPEA_VARIABLES
    ):
        text = f"OPEA's chart passes on no key {names}, so the server does not get it. Put it under `env`."
        reader.notes.append(Message("variable_not_exported", text, names=names))
    arguments = reader.words(values.get("extraCmdArgs"), reader.expanded)
    found = _opea_server(reader, values, arguments, values.get("LLM_MODEL_ID"))
    found.names = (str(at[-1]),) if at[1:] else ()
    return PlacedServer(found, "opea", at, (*at, "env"), (*at, "extraCmdArgs"))


def _model_sections(cluster: Cluster, values: Yaml, top: KeyPath) -> Iterator[PlacedServer]:
    """Enterprise Inference has a section for each model. What one lacks comes from the default section."""
    default, default_at = values.get("defaultModelConfigs") or {}, (*top, "defaultModelConfigs")
    chosen = values.get("SERVED_MODEL_NAME") or values.get("LLM_MODEL_ID")
    sections = [
        (name, (*top, "modelConfigs", str(name)), each or {}) for name, each in values["modelConfigs"].items()
    ]
    for name, at, section in sections + ([(None, default_at, default)] if default else []):
        reader = _reader(cluster, values)
        env_at = (*(at if section.get("configMapValues") or not default else default_at), "configMapValues")
        reader.add_table(section.get("configMapValues") or default.get("configMapValues"), env_at)
        arguments = reader.words(section.get("extraCmdArgs") or default.get("extraCmdArgs"), reader.expanded)
        cards = next(
            filter(None, (each.get("tensor_parallel_size") for each in (values, section, default))), None
        )
        arguments += ["--tensor-parallel-size", as_text(cards)] if cards else []
        is_chosen = chosen and (name == chosen or (name is None and chosen not in values["modelConfigs"]))
        role: Literal["chosen", "fallback"] | None = "chosen" if is_chosen else None if name else "fallback"
        found = _opea_server(reader, values, arguments, (is_chosen and values.get("LLM_MODEL_ID")) or name)
        found.names = (str(name or "default"),)
        yield PlacedServer(found, "opea", at, env_at, (*at, "extraCmdArgs"), role=role)
