"""Which of a file's servers is meant."""

from collections import Counter
from collections.abc import Sequence

from autotune.core.errors import InputError
from autotune.inputs.files.server import Server

_MOST_LISTED = 40


def name_apart(servers: Sequence[Server]) -> None:
    """Servers that share a name are numbered, in the file's order."""
    counts, seen = Counter(server.name for server in servers), Counter[str]()
    for server in servers:
        if counts[name := server.name] > 1:
            seen[name] += 1
            server.name, server.aliases = f"{name}:{seen[name]}", (*server.aliases, name)


def select_server(servers: Sequence[Server], select: str | None = None, model: str | None = None) -> Server:
    fitting = list(servers)
    if select is not None:
        fitting = [server for server in servers if server.name == select]
        fitting = fitting or [each for each in servers if select.lower() in map(str.lower, each.aliases)]
        fitting = fitting or _serving(servers, select)
    if model and len(fitting) > 1:
        open_to_any = [
            each for each in fitting if each.role == "fallback" or "--model" in each.inputs.unresolved
        ]
        fitting = _serving(fitting, model) or open_to_any
    elif select is None:
        fitting = [server for server in servers if server.role == "chosen"] or fitting
    if len(fitting) != 1:
        raise _undecided(servers, fitting, select or model)
    if fitting[0].problem:
        raise fitting[0].problem
    return fitting[0]


def _model(server: Server) -> str:
    return str(server.inputs.settings.get("model", ""))


def _serving(servers: Sequence[Server], model: str) -> list[Server]:
    def short(name: str) -> str:
        return name.lower().rstrip("/").rpartition("/")[2]

    exact = [server for server in servers if _model(server).lower() == model.lower()]
    return exact or [server for server in servers if short(_model(server)) == short(model)]


def _undecided(servers: Sequence[Server], fitting: Sequence[Server], wanted: str | None) -> InputError:
    shown = fitting or servers
    listed = ", ".join(
        each.name if _model(each) in each.name else f"{each.name} ({_model(each)})"
        for each in shown[:_MOST_LISTED]
    )
    listed += f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    path = servers[0].inputs.source.path
    cause = f"{path} describes {len(shown)} vLLM servers: {listed}."
    if not fitting:
        cause = f"{path} has no server for {wanted}. It has: {listed}."
    return InputError(cause, "Name one with --select NAME or --model NAME.")
