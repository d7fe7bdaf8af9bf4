"""A Compose file. An inline bucket file needs Compose 2.23.1 or later."""

from typing import Any

from autotune.presets.cold_start import PROBE_PERIOD_SECONDS
from autotune.presets.formats.container import (
    BUCKET_PATH,
    CARD_CHOICE,
    SECRETS,
    Container,
    container_of,
    health_check,
)
from autotune.presets.preset import Preset
from autotune.presets.quoting import Block, to_yaml, without_expansion


def render(preset: Preset) -> dict[str, str]:
    container = container_of(preset)
    caches = {"autotune-recipes": container.recipe_root, "autotune-models": container.model_cache}
    volumes = {name: path for name, path in caches.items() if path}
    service = _service(preset, container, volumes)
    document: dict[str, Any] = {
        "services": {preset.target.name: service},
        "volumes": {name: {"name": name} for name in volumes},
    }
    if preset.bucket_text is not None:
        service["configs"] = [{"source": "buckets", "target": BUCKET_PATH}]
        document["configs"] = {"buckets": {"content": Block(preset.bucket_text)}}
    heading = preset.heading(
        *container.notes,
        ("Note", "It replaces the entrypoint of Intel's image, which would set its own buckets."),
        ("Use", "docker compose --file compose.yaml up --detach"),
    )
    return {"compose.yaml": heading + to_yaml(document)}


def _service(preset: Preset, container: Container, volumes: dict[str, str]) -> dict[str, Any]:
    return {
        "image": container.image,
        "entrypoint": ["vllm", "serve"],
        "command": [without_expansion(word) for word in (preset.model, *container.args)],
        "runtime": "habana",
        "ipc": "host",
        "cap_add": ["SYS_NICE"],
        "restart": "on-failure",
        "ports": [f"{container.port}:{container.port}"],
        "environment": {
            CARD_CHOICE: f"${{{CARD_CHOICE}:-all}}",
            **dict.fromkeys(SECRETS),
            **{name: without_expansion(value) for name, value in container.env.items()},
        },
        "volumes": [
            *(
                {"type": "volume", "source": name, "target": without_expansion(path)}
                for name, path in volumes.items()
            ),
            *(_bind(without_expansion(path), writable) for path, writable in container.host_paths.items()),
        ],
        "healthcheck": {
            "test": ["CMD", *health_check(container)],
            "interval": f"{PROBE_PERIOD_SECONDS}s",
            "start_period": f"{container.cold_start.seconds}s",
        },
    }


def _bind(path: str, writable: bool) -> dict[str, Any]:
    return {"type": "bind", "source": path, "target": path, "read_only": not writable}
