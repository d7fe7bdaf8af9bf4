"""A recipe cache for one config alone: one reused across bucket settings has crashed engines."""

import re
from collections.abc import Mapping

from autotune.core.candidate import Candidate

VARIABLE = "PT_HPU_RECIPE_CACHE_CONFIG"  # folder, empty it first?, size in MB
HOST_ROOT = "/var/tmp"  # on a local disk and kept across reboots; home folders are often on NFS
CONTAINER_ROOT = "/var/cache/autotune"
_OPTIONS = "False,8192"  # kept between starts, and capped at 8 GB
_KEYED = re.compile(r"/autotune-recipes-[0-9a-f]{10}(?=/?(?:,|$))")


def config_key(candidate: Candidate) -> str:
    """The same for configs that compile the same graphs."""
    env = {name: value for name, value in candidate.env.items() if name != VARIABLE}
    return candidate.but(env=env, settings=candidate.settings.but(kv_blocks=None)).id


def own_root(env: Mapping[str, str]) -> str | None:
    """The folder in which the user already keeps recipes."""
    return without_key(env).get(VARIABLE, "").partition(",")[0] or None


def with_key(env: Mapping[str, str], key: str, default_root: str) -> dict[str, str]:
    """The env with this config's own folder, inside the user's cache folder if there is one."""
    stated = without_key(env)[VARIABLE] if own_root(env) else f"{default_root},{_OPTIONS}"
    root, comma, options = stated.partition(",")
    slash = "/" if root.endswith("/") else ""
    return {**env, VARIABLE: f"{root.removesuffix('/')}/autotune-recipes-{key}{slash}{comma}{options}"}


def rekeyed(text: str, key: str) -> str:
    """A value that `with_key` made, for another config."""
    return _KEYED.sub(f"/autotune-recipes-{key}", text)


def without_key(env: Mapping[str, str]) -> dict[str, str]:
    """The env as it was before `with_key`."""
    value, keys = _KEYED.subn("", env.get(VARIABLE, ""))
    if keys and value in (f"{HOST_ROOT},{_OPTIONS}", f"{CONTAINER_ROOT},{_OPTIONS}"):
        return {name: value for name, value in env.items() if name != VARIABLE}
    return {**env, VARIABLE: value} if keys else dict(env)
