"""One vLLM server in a deployment file: what it runs with, and where that is written."""

from dataclasses import dataclass, field
from typing import Literal

from autotune.core.errors import InputError
from autotune.engine.baseline_inputs import BaselineInputs

Span = tuple[int, int]  # in the file's text as `deployment_text` gives it: no BOM, LF line ends
KeyPath = tuple[str | int, ...]  # in YAML or JSON: the document's index, then keys and list indexes
DeploymentFormat = Literal[
    "env",  # variables only
    "shell",
    "docker",  # a script whose server is a `docker run`
    "compose",
    "kubernetes",
    "kserve",
    "kubeai",
    "production-stack",
    "opea",  # values of OPEA's charts
    "recipe",  # any other YAML section with a list of arguments or a table of variables
    "vllm-config",
    "preset",  # ours, as a bucket file, a shell fragment or JSON
]
AssignmentStyle = Literal[
    "prefix",  # A=1 vllm serve, also after `env`
    "export",  # export A=1, declare -x A=1
    "plain",  # A=1 as a statement
    "docker",  # -e A=1
    "dialect",  # a whole line such as `setenv A 1`
    "mapping",  # A: 1
    "list",  # - A=1
    "entry",  # - {name: A, value: 1}
    "configmap",  # A: 1 in a ConfigMap of the same file, through envFrom
    "elsewhere",  # in another file, such as Compose's env_file; it has no span
]


class NoServerError(InputError):
    """The file holds no vLLM server."""


@dataclass(frozen=True)
class Assignment:
    name: str
    style: AssignmentStyle
    span: Span | None = None  # the word A=1 with its quotes; in a mapping or an entry, the value's scalar
    statement: Span | None = None  # in a script: the whole command, or for docker the option and its word
    path: KeyPath = ()  # of the mapping's value, the list's item or the entry


@dataclass(frozen=True)
class LaunchCommand:
    """The shell command that starts the server: in a script, or in a container's `sh -c`."""

    span: Span  # from its first assignment or wrapper to its last argument
    program_at: int  # after the leading assignments: `A=1 ` put here reaches the server, unless in docker
    image_at: int | None = None  # in `docker run`: `-e A=1 ` or `-v ...` can be put here


@dataclass
class Server:
    format: DeploymentFormat
    name: str  # what --select takes
    inputs: BaselineInputs
    aliases: tuple[str, ...] = ()  # other names that select it
    # What follows `vllm serve`, worked out, secrets included. `origin_of(word)` is the word that gave it.
    arguments: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)  # likewise; see `unknown.is_known`
    assignments: list[Assignment] = field(default_factory=list)  # all that reach it; the last of a name wins
    launch: LaunchCommand | None = None
    image: str | None = None  # `origin_of` gives its place
    # The container, Compose service, `modelSpec` item, KubeAI `spec` or section. Its probes are keys of it.
    section: KeyPath = ()
    pod: KeyPath = ()  # the mapping that holds `containers` and `volumes`
    env_path: KeyPath = ()  # the table or list that a new variable belongs in; it may not exist yet
    args_path: KeyPath = ()  # the list or text that a new argument belongs at the end of, likewise
    # Among a chart's sections: the one that its values name, and the one for any model without its own.
    role: Literal["chosen", "fallback"] | None = None
    problem: InputError | None = None  # why it cannot be read; raised only if it is the one selected
