"""Any deployment file or preset into a baseline, so that what is deployed can start the next study."""

import re
from collections.abc import Mapping
from pathlib import Path

from autotune.core.errors import InputError
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.inputs.files import presets
from autotune.inputs.files.documents import load_documents
from autotune.inputs.files.env_file import SHEBANG, read_script
from autotune.inputs.files.manifests.dispatch import read_manifests
from autotune.inputs.files.select import name_apart, select_server
from autotune.inputs.files.server import NoServerError, Server
from autotune.inputs.files.text import DeploymentFile, deployment_text
from autotune.inputs.unresolved import require_resolved
from autotune.presets.header import VERSION

_FENCE = re.compile(r"^```.*$", re.MULTILINE)
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_YAML_LINE = re.compile(r"""---|%YAML|\{|\[\s*[\[{]|\[$|(?:- +)?(?:[\w./-]+|".*"|'.*'):(?: |$)""")
_MANIFEST = re.compile(r"^(?:apiVersion|services|servingEngineSpec|spec):(?: |$)", re.MULTILINE)
_SHELL_LINE = re.compile(r"^(?:export )?[A-Z_0-9]+=|^vllm serve", re.MULTILINE)


def read_servers(
    path: str | Path,
    text: str | None = None,
    *,
    unwritten: Mapping[Path, str] | None = None,
    given: Mapping[str, str] | None = None,
) -> list[Server]:
    """`text` and `unwritten` stand for files not yet saved. `given` are the variables of its caller."""
    text = deployment_text(path) if text is None else text
    text = _FENCE.sub(lambda fence: " " * len(fence[0]), text)  # blanked, not cut, so that places hold
    title = presets.TITLE.search(text)
    if title and int(title[1] or title[2]) > VERSION:
        raise InputError(f"{path} was written by a newer autotune.", "Upgrade autotune to read it.")
    secrets = presets.secret_placeholders(text) if title else {}
    file = DeploymentFile(
        Path(path).expanduser(), text, {**secrets, **(given or {})}, unwritten or {}, bool(title)
    )
    try:
        servers = _read(file)
    except RecursionError as error:
        raise InputError(f"{file} is nested too deeply.", "Write it out plainly.") from error
    name_apart(servers)
    for server in servers:
        inputs = server.inputs
        inputs.server = server.name
        for name in secrets:
            inputs.secrets.pop(name, None)
            inputs.add_unresolved(name, f"${name}")
        if found := presets.made_for(text):
            inputs.add_settings({"engine": found[0], "device": found[1]})
            inputs.image = inputs.image_note = None
    return servers


def read_server(
    path: str | Path,
    select: str | None = None,
    model: str | None = None,
    *,
    text: str | None = None,
    unwritten: Mapping[Path, str] | None = None,
    given: Mapping[str, str] | None = None,
) -> Server:
    return select_server(read_servers(path, text, unwritten=unwritten, given=given), select, model)


def read_config_file(path: str | Path) -> BaselineInputs:
    """What a file with one server says, all by itself."""
    inputs = read_server(path).inputs
    require_resolved(inputs)
    return inputs


def preset_engine(path: str | Path) -> tuple[str, str] | None:
    """The release and the device that a preset was made for. None for any other file."""
    return presets.made_for(deployment_text(path))


def _read(file: DeploymentFile) -> list[Server]:
    first = line[1].strip() if (line := _FIRST_LINE.search(file.text)) else ""
    keyed = _YAML_LINE.match(first) and not _SHELL_LINE.search(file.text)
    if not SHEBANG.match(file.text) and (keyed or _MANIFEST.search(file.text)):
        return _read_structured(file, as_json=first[0] in "[{" and not first.startswith("{{"))
    if presets.is_shell_preset(file):
        return [presets.read_shell_preset(file)]
    args, env = presets.use_line(file)
    if re.match(r"\(\s*(?:\d|\[|range)", first):
        return [presets.preset_server(file, args, env, file.text)]
    return read_script(file, args)


def _read_structured(file: DeploymentFile, *, as_json: bool) -> list[Server]:
    documents = load_documents(file.text, file, as_json=as_json)
    try:
        keys = set(documents[0]) if as_json and isinstance(documents[0], dict) else set()
        if "engine_args" in keys or ("env" in keys and keys <= {"env", "model", "bucket_file"}):
            return [presets.read_json_preset(documents[0], file)]
        servers = read_manifests(documents, file)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} is not laid out like a preset, a Compose file, a Kubernetes object or a chart's values.",
            "Check it with its own tool, or give an env file.",
        ) from error
    if not servers:
        raise NoServerError(
            f"{file} describes no vLLM server.", "Give the file that starts it, or an env file."
        )
    return servers
