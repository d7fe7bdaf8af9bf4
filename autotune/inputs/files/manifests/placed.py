"""A server with its place in a manifest."""

from typing import Literal, NamedTuple

from autotune.inputs.files.found import FoundServer
from autotune.inputs.files.server import DeploymentFormat, KeyPath


class PlacedServer(NamedTuple):
    """The fields are those of `Server`."""

    found: FoundServer
    format: DeploymentFormat
    section: KeyPath
    env_path: KeyPath = ()
    args_path: KeyPath = ()
    pod: KeyPath = ()
    role: Literal["chosen", "fallback"] | None = None
