"""A `docker run` command."""

import csv
import io

from autotune.presets.cold_start import PROBE_PERIOD_SECONDS
from autotune.presets.formats.container import BUCKET_PATH, CARD_CHOICE, Container, container_of
from autotune.presets.preset import Preset
from autotune.presets.quoting import shell_line, shell_lines, shell_word
from autotune.presets.secrets import demand


def render(preset: Preset) -> dict[str, str]:
    container = container_of(preset)
    lines = [
        f"docker run --detach --name {preset.target.name} --restart on-failure",
        f"--runtime habana --cap-add SYS_NICE --ipc host --publish {container.port}:{container.port}",
        f'--env "{CARD_CHOICE}=${{{CARD_CHOICE}:-all}}"',
        " ".join(f"--env {name}" for name in preset.secrets.handed_on),
        *(shell_line(["--env", f"{name}={value}"]) for name, value in container.env.items()),
        *(shell_line(["--mount", mount]) for mount in _mounts(preset, container)),
        f'--health-cmd "python3 -c \\"{container.health_check[-1]}\\""',
        f"--health-interval {PROBE_PERIOD_SECONDS}s --health-start-period {container.cold_start.seconds}s",
        f"--entrypoint vllm {container.image}",
        f"serve {shell_word(preset.model)}",
        *shell_lines(container.args),
    ]
    heading = preset.heading(*container.docker_notes(), ("Use", "bash docker-run.sh"))
    checks = "".join(f': "{demand(name)}"\nexport {name}\n' for name in preset.secrets.required)
    return {"docker-run.sh": heading + checks + " \\\n  ".join(lines) + "\n", **preset.bucket_files()}


def _mounts(preset: Preset, container: Container) -> list[str]:
    mounts = [_mount("volume", name, path) for name, path in container.named_volumes.items()]
    if preset.bucket_text is not None:
        mounts.append(_mount("bind", preset.bucket_path("docker"), BUCKET_PATH, writable=False))
    return mounts + [_mount("bind", path, path, writable) for path, writable in container.host_paths.items()]


def _mount(kind: str, source: str, target: str, writable: bool = True) -> str:
    """Docker reads --mount as a CSV record, so a path may hold commas and colons."""
    record = io.StringIO()
    fields = [f"type={kind}", f"source={source}", f"target={target}", *([] if writable else ["readonly"])]
    csv.writer(record).writerow(fields)
    return record.getvalue().removesuffix("\r\n")
