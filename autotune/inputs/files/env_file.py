"""Reading an env file or a start script. Nothing in it is run."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.origin import located, origin_of
from autotune.core.secrets import is_secret
from autotune.engine.bucketing.effects import meant_variable
from autotune.engine.variables import is_engine_variable
from autotune.inputs.files.command import server_of, without
from autotune.inputs.files.env_dialects import as_shell, places_in
from autotune.inputs.files.found import Evidence, FoundServer, best_of, evidence_of
from autotune.inputs.files.script.flow import LeftEarly
from autotune.inputs.files.script.programs import ScriptReader
from autotune.inputs.files.script.state import ShellState
from autotune.inputs.files.script.syntax import parse_script
from autotune.inputs.files.server import DeploymentFormat, NoServerError, Server
from autotune.inputs.files.text import STDIN, DeploymentFile
from autotune.inputs.files.unknown import as_written

_LONGEST_SCRIPT = 2**20  # real start scripts are a few KiB
SHEBANG = re.compile(r"\s*#!.*\b(?:ba|da|z|k)?sh\b")
# What Intel's container reads in place of arguments.
_CONTAINER_SETTINGS = {
    "MODEL": "--model",
    "TENSOR_PARALLEL_SIZE": "--tensor-parallel-size",
    "DTYPE": "--dtype",
    "MAX_MODEL_LEN": "--max-model-len",
    "MAX_NUM_SEQS": "--max-num-seqs",
    "MAX_NUM_BATCHED_TOKENS": "--max-num-batched-tokens",
    "BLOCK_SIZE": "--block-size",
    "GPU_MEM_UTILIZATION": "--gpu-memory-utilization",
}
_OF_THE_HOST = re.compile(r"PATH|HOME|USER|PWD|SHELL|TERM|LD_LIBRARY_PATH|PYTHONPATH|(?i:\w+_proxy)")
_STACK_PREFIXES = ("HABANA_", "HCCL_", "HF_", "PT_", "TORCH_", "HPU_", "FUSER_", "ENABLE_", "OMP")


def _followed(file: DeploymentFile) -> ScriptReader:
    if len(file.text) > _LONGEST_SCRIPT:
        raise InputError(
            f"The env file {file} is larger than the limit of 1 MiB.", "Check that this is the right file."
        )
    lenient = not SHEBANG.match(file.text)
    script = as_shell(file.text) if lenient else file.text
    state = ShellState.inheriting(file.given)
    if str(file.path) != STDIN:
        state.values |= dict.fromkeys(("0", "BASH_SOURCE"), str(file.path.absolute()))
    reader = ScriptReader(state, file=file, files=file.beside, lenient=lenient)
    with suppress(LeftEarly):
        reader.follow(parse_script(script, places_in(file.text, file, script)))
    return reader


def _assigned(state: ShellState) -> dict[str, str]:
    names = {each.name for each in state.assignments} | state.exported
    return {name: value for name, value in state.values.items() if name in names or is_engine_variable(name)}


def variables_of(file: DeploymentFile) -> dict[str, str]:
    """Every variable that the file sets, exported or not."""
    return _assigned(_followed(file).state)


def parse_env(text: str) -> dict[str, str]:
    variables = variables_of(DeploymentFile(Path(STDIN), text))
    return {name: as_written(value) for name, value in variables.items()}


def read_script(file: DeploymentFile, preset_arguments: list[str] | None = None) -> list[Server]:
    """A preset has its arguments in its header."""
    reader, servers, seen = _followed(file), [], []
    for found in best_of(reader.found) or [_variables_alone(reader, preset_arguments)]:
        if (identity := (found.launch, found.arguments, found.env)) in seen:  # reached on several paths
            continue
        seen.append(identity)
        form: DeploymentFormat = "docker" if found.in_container else "shell" if reader.found else "env"
        if not (found.in_container or file.is_preset):
            _leave_out_the_host(found)
        servers.append(server_of(found, form, file))
    return servers


def _variables_alone(reader: ScriptReader, preset_arguments: list[str] | None) -> FoundServer:
    file, env = reader.file, _assigned(reader.state)
    lines = [line for line in file.text.split("\n") if line.strip()[:1] not in ("", "#")]
    arguments = preset_arguments or _entrypoint_arguments(env)
    if not arguments and evidence_of(re.findall(r"--[\w-]+", " ".join(lines))) == Evidence.FLAGS:
        raise NoServerError(
            f"{file} holds flags of vLLM, but no command that would start it as the file stands.",
            "If that depends on a variable, give --env NAME=VALUE. Or give the `vllm serve` line.",
        )
    if lines and not env.keys() - file.given.keys() and not reader.state.assignments:
        raise NoServerError(f"The env file {file} sets no variable.", "Write one NAME=VALUE on each line.")
    found = FoundServer(Evidence.VARIABLES, arguments, env, reader.state.assignments, reader.lookup)
    found.notes = reader.remarks()
    if not file.text.strip():
        note = f"The env file {file} is empty, so the engine's defaults apply."
        found.notes.append(Message("env_file_empty", note, path=str(file)))
    elif not preset_arguments:
        found.env = without(env, *_CONTAINER_SETTINGS, "EXTRA_ARGS")
        if env.get("MODEL"):
            note = (
                f"If {file} feeds the entrypoint of Intel's image, that computes its own ranges, graph "
                "reserve and token budget. Run it with DRY_RUN=1, and give --env-file the vllm_server.sh "
                "that it writes."
            )
            found.notes.append(Message("env_file_for_entrypoint", note, path=str(file)))
    return found


def _leave_out_the_host(found: FoundServer) -> None:
    whole_shell = "PATH" in found.env and bool(found.env.keys() & {"HOME", "PWD", "SHLVL"})  # `env > FILE`
    for name, value in found.env.items():
        if _OF_THE_HOST.fullmatch(name) or (whole_shell and not _concerns_engine(name, value)):
            found.left_out[name] = "it describes the host, not the server"
    found.env = without(found.env, *found.left_out)


def _concerns_engine(name: str, value: str) -> bool:
    if is_engine_variable(name) or name.startswith(_STACK_PREFIXES):
        return True
    return ("HUGGING" in name and is_secret(name, value)) or meant_variable(name) is not None


def _entrypoint_arguments(values: Mapping[str, str]) -> list[str]:
    stated = [(flag, values[name]) for name, flag in _CONTAINER_SETTINGS.items() if values.get(name)]
    extra = values.get("EXTRA_ARGS", "")
    return [word for pair in stated for word in pair] + [
        located(word, origin_of(extra)) for word in extra.split()
    ]
