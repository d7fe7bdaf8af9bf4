"""A study's settings from a server's log."""

from typing import Any

from autotune.core.messages.message import Message
from autotune.core.origin import Origin
from autotune.core.secrets.spans import REDACTED, is_stand_in
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.features import unmodelled_features
from autotune.engine.flags import flags, without_flags
from autotune.engine.variables import FROM_FILE
from autotune.logs.config import logged_args, logged_env, logged_kv_blocks, logged_settings
from autotune.logs.release import Identity, identify
from autotune.logs.start import LoggedStart

_SHAPE_BUCKETS = ("max_model_len", "max_num_seqs", "max_num_batched_tokens")
# A log may echo these. They belong to the host that it came from, not to its config.
_OF_THE_HOST = (
    "_PORT",
    "_HOST",
    "_HOST_IP",
    "_ADDR",
    "_PROTO",
    "_CACHE_ROOT",
    "_LOGGING_LEVEL",
    "_CONFIG_PATH",
)


def setup_from_start(start: LoggedStart, path: str | None = None) -> BaselineInputs:
    identity = identify(start)
    release, plan = identity.release, identity.plan
    stated = logged_settings(start, release)
    if start.arguments.get("inc"):
        stated.setdefault("quantization", "inc")
    env = plan.candidate.env if plan else logged_env(start, release)
    inputs = BaselineInputs(
        Origin("log", path),
        bucket_list=plan.candidate.bucket_list if plan else None,
        unmodelled=unmodelled_in(start, identity),
        notes=_caveats(start, identity, stated),
        left_out=dict.fromkeys(start.unread_flags, "the log does not print it as it was given"),
    )
    inputs.add_settings(stated)
    inputs.add_settings(
        {"engine": release and release.id, "kv_blocks": logged_kv_blocks(start, release) or None}
    )
    inputs.add_env({name: value for name, value in env.items() if not _of_the_host(name)})
    shaping = logged_args(start, release)
    inputs.add_args(shaping)
    added = {flag.name for flag in flags(shaping)}
    inputs.add_args(without_flags(start.command_line, added))
    inputs.add_env(start.secret_env)
    # A masked value must not replace the real one. A masked API key still tells that there was one.
    for name, value in list(inputs.secrets.items()):
        if name != "VLLM_API_KEY" and (is_stand_in(value) or REDACTED in value):
            del inputs.secrets[name]
    return inputs


def unmodelled_in(start: LoggedStart, identity: Identity) -> tuple[str, ...]:
    found = [*start.features, *(unmodelled_features(identity.plan.candidate) if identity.plan else ())]
    if "v1" in start.clues and identity.release and not identity.release.v1:
        found.append("the fork's V1 engine")
    return tuple(dict.fromkeys(found))


def _of_the_host(name: str) -> bool:
    return name.endswith(_OF_THE_HOST) or "_PORT_" in name


def _caveats(start: LoggedStart, identity: Identity, stated: dict[str, Any]) -> list[str]:
    notes = {}
    if missing := [f"--{name.replace('_', '-')}" for name in _SHAPE_BUCKETS if name not in stated]:
        notes["log_lacks_settings"] = (
            f"The log does not give {' or '.join(missing)}: "
            "pass what the server has, unless it is the default."
        )
    if identity.regenerated and not identity.exact:
        notes["log_buckets_differ"] = (
            "The settings read from the log do not give the logged buckets: compare them with the server's."
        )
    if identity.plan and identity.plan.candidate.bucket_list:
        notes["log_buckets_used"] = f"The logged buckets stand in for the file that {FROM_FILE} names."
    if start.unread_flags:
        notes["log_arguments_left_out"] = (
            f"Left out, as the log does not print them as they were given: {', '.join(start.unread_flags)}. "
            "Add them after `--`."
        )
    if start.other_platform:
        notes["log_not_gaudi"] = (
            f"The logged server ran on {start.other_platform}: only its arguments are used."
        )
    if start.failure and start.kv_blocks is None:
        notes["log_start_failed"] = "The logged start failed before its KV cache was sized."
    return [*filter(None, [identity.note]), *(Message(code, text) for code, text in notes.items())]
