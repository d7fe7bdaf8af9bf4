"""What the Docker, Compose, Kubernetes and Helm presets have in common."""

import json
import posixpath
from dataclasses import dataclass

from autotune.core.errors import InputError
from autotune.core.files import read_text
from autotune.engine.flags import flag_value, flags
from autotune.engine.variables import FROM_FILE
from autotune.presets.cold_start import ColdStart
from autotune.presets.header import Header
from autotune.presets.images import image_of
from autotune.presets.left_out import left_out_lines
from autotune.presets.preset import BUCKET_FILE, Preset
from autotune.presets.recipe_cache import CONTAINER_ROOT, own_root, with_key
from autotune.presets.timeouts import count_of

BUCKET_FOLDER = "/etc/autotune"
BUCKET_PATH = f"{BUCKET_FOLDER}/{BUCKET_FILE}"
MODEL_CACHE = "/var/cache/huggingface"
CARD_CHOICE = "HABANA_VISIBLE_DEVICES"
_HOST_ONLY = (CARD_CHOICE, "HABANA_VISIBLE_MODULES", "VLLM_HOST_IP")
_IN_THE_IMAGE = ("/workspace/", "/root/scripts/")
_PATH_FLAGS = (
    "--tokenizer",
    "--chat-template",
    "--config",
    "--download-dir",
    "--ssl-keyfile",
    "--ssl-certfile",
)
_DEFAULT_PORT = 8000  # of `vllm serve`


@dataclass(frozen=True)
class Container:
    image: str
    args: list[str]  # after `vllm serve MODEL`
    env: dict[str, str]
    port: int
    tls: bool
    cards: int
    recipe_root: str
    model_cache: str | None  # None for a model in a folder
    host_paths: dict[str, bool]  # mounted at the same path -> writable
    cold_start: ColdStart
    left_out: Header
    notes: Header

    @property
    def named_volumes(self) -> dict[str, str]:
        caches = {"autotune-recipes": self.recipe_root, "autotune-models": self.model_cache}
        return {name: path for name, path in caches.items() if path}

    @property
    def health_check(self) -> list[str]:
        """Python is in every vLLM image; curl is not. A proxy that the host hands down is not asked."""
        context = ", context=ssl._create_unverified_context()" if self.tls else ""
        connection = f"{'HTTPS' if self.tls else 'HTTP'}Connection('localhost', {self.port}{context})"
        script = (
            f"import http.client as h{', ssl' * self.tls}; c = h.{connection}; c.request('GET', '/health'); "
            "assert c.getresponse().status == 200"
        )
        return ["python3", "-c", script]

    def docker_notes(self) -> Header:
        note = "It replaces the entrypoint of Intel's image, which would set its own buckets."
        return [*self.notes, ("Note", note)]


def container_of(preset: Preset) -> Container:
    image, caveat = image_of(preset)
    local = preset.model.startswith("/")
    env = {name: value for name, value in preset.env.items() if name not in _HOST_ONLY}
    model_cache = None if local else env.setdefault("HF_HOME", MODEL_CACHE)
    if preset.bucket_text is not None:
        env[FROM_FILE] = BUCKET_PATH
    # One host's address would not be the container's; without the flag vLLM listens on all.
    args = [
        word
        for flag in flags(preset.args)
        if flag.name != "--host" or flag.value in ("0.0.0.0", "::")
        for word in flag.words
    ]
    host_paths = _host_paths(preset)
    start = preset.cold_start.at_least(preset.study.spec.probe_seconds or 0, "as long as the baseline allows")
    of_host = [name for name in preset.env if name in _HOST_ONLY]
    of_host += ["--host"] if args != preset.args else []
    left_out = left_out_lines(dict.fromkeys(of_host, "a container has its own address and cards"))
    notes = [*left_out, ("Probe", str(start)), *([("Image", caveat)] if caveat else [])]
    if host_paths:
        notes.append(("Note", f"The host must have: {', '.join(host_paths)}"))
    return Container(
        image=image,
        args=args,
        env=with_key(env, preset.key, CONTAINER_ROOT),
        port=_port(args),
        tls=flag_value(args, "--ssl-certfile") is not None,
        cards=_cards(preset),
        recipe_root=_mount_point(own_root(env) or CONTAINER_ROOT, "recipe cache"),
        model_cache=model_cache and _mount_point(model_cache, "model cache"),
        host_paths=host_paths,
        cold_start=start,
        left_out=left_out,
        notes=notes,
    )


def _port(args: list[str]) -> int:
    text = flag_value(args, "--port") or str(_DEFAULT_PORT)
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise InputError(f"--port {text!r} is not a port.", "Mend it in the baseline and sweep again.")
    return int(text)


def _cards(preset: Preset) -> int:
    cards = preset.candidate.settings.tensor_parallel_size
    for name in ("--pipeline-parallel-size", "--data-parallel-size"):
        cards *= count_of(preset.candidate, name)
    return cards


def _mount_point(path: str, what: str) -> str:
    if not path.startswith("/"):
        raise InputError(
            f"The {what} {path} is a relative path that is not here, so a container would not find it.",
            "Export from the folder that holds it, or sweep again with its absolute path.",
        )
    return posixpath.normpath(path)


def _host_paths(preset: Preset) -> dict[str, bool]:
    """The files that the config names, which the image does not have."""
    named = {name: flag_value(preset.args, name) or "" for name in _PATH_FLAGS}
    paths = {path: name == "--download-dir" for name, path in named.items() if path.startswith("/")}
    if preset.model.startswith(("/", "./", "../")):
        # A Hub snapshot holds only links into the blobs folder beside it.
        paths[_mount_point(preset.model, "model folder").partition("/snapshots/")[0]] = False
    if quant_config := preset.env.get("QUANT_CONFIG"):
        config = _mount_point(quant_config, "FP8 config")
        folder = posixpath.dirname(config)
        scales = _scales_folder(config)
        # Without the config at hand, its folder is the likeliest place of the scales.
        paths |= (
            {config: False, scales: True} if scales else {folder if folder.count("/") > 1 else config: True}
        )
    return {path: writable for path, writable in paths.items() if not path.startswith(_IN_THE_IMAGE)}


def _scales_folder(config: str) -> str | None:
    """Neural Compressor reads its measurements there, and writes the scales beside them."""
    try:
        stats = json.loads(read_text(config, "FP8 config"))["dump_stats_path"]
    except (InputError, ValueError, LookupError, TypeError):
        return None
    if not str(stats).startswith("/"):
        raise InputError(
            f"dump_stats_path in {config} is relative, so a container would not find the FP8 scales.",
            "Make it an absolute path, then export again.",
        )
    return posixpath.dirname(str(stats))
