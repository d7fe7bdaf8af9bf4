"""A Compose file. An inline bucket file needs Compose 2.23.1 or later."""

from typing import Any

from autotune.presets.cold_start import PROBE_PERIOD_SECONDS
from autotune.presets.formats.container import BUCKET_PATH, CARD_CHOICE, Container, container_of
from autotune.presets.preset import Preset
from autotune.presets.quoting import Block, compose_argument, to_yaml, without_expansion
from autotune.presets.secrets import demand


def render(preset: Preset) -> dict[str, str]:
    container = container_of(preset)
    service = _service(preset, container)
    document: dict[str, Any] = {
        "services": {preset.target.name: service},
        "volumes": {name: {"name": name} for name in container.named_volumes},
    }
    if preset.bucket_text is not None:
        service["configs"] = [{"source": "buckets", "target": BUCKET_PATH}]
        document["configs"] = {"buckets": {"content": Block(preset.bucket_text)}}
    use = ("Use", "docker compose --file compose.yaml up --detach")
    return {"compose.yaml": preset.heading(*container.docker_notes(), use) + to_yaml(document)}


def _service(preset: Preset, container: Container) -> dict[str, Any]:
    return {
        "image": container.image,
        "entrypoint": ["vllm", "serve"],
        "command": [compose_argument(word) for word in (preset.model, *container.args)],
        "runtime": "habana",
        "ipc": "host",
        "cap_add": ["SYS_NICE"],
        "restart": "on-failure",
        "ports": [f"{container.port}:{container.port}"],
        "environment": {
            CARD_CHOICE: f"${{{CARD_CHOICE}:-all}}",
            **dict.fromkeys(preset.secrets.handed_on),
            **{name: demand(name) for name in preset.secrets.required},
            **{name: without_expansion(value) for name, value in container.env.items()},
        },
        "volumes": [
            *(
                {"type": "volume", "source": name, "target": without_expansion(path)}
                for name, path in container.named_volumes.items()
            ),
            *(_bind(without_expansion(path), writable) for path, writable in container.host_paths.items()),
        ],
        "healthcheck": {
            "test": ["CMD", *container.health_check],
            "interval": f"{PROBE_PERIOD_SECONDS}s",
            "start_period": f"{container.cold_start.seconds}s",
        },
    }


def _bind(path: str, writable: bool) -> dict[str, Any]:
    return {"type": "bind", "source": path, "target": path, "read_only": not writable}
