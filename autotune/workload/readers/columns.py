"""Which column holds what."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from autotune.core.errors import InputError
from autotune.core.messages.message import Message

TIME_FORMATS = ("s", "ms", "us", "ns", "day-first", "month-first")
IGNORED = "none"
NO_OUTPUT_HINT = "For a pooling model's requests, which have no output, add --column output=none."
_SHOWN_NAMES = 12


def _tokens(*sides: str) -> tuple[str, ...]:
    shapes = ["{}tokens", "num{}tokens", "{}tokencount", "n{}tokens", "{}token", "{}toks", "tokens{}"]
    shapes += ["{}tokenscount", "{}tokenlength", "{}tokenids"]
    return tuple(shape.format(side) for shape in shapes for side in sides)


def _lengths(*sides: str) -> tuple[str, ...]:
    return tuple(side + ending for ending in ("length", "len", "lens", "lengths") for side in sides)


_ARRIVALS = (
    *("launch", "launched", "start", "requeststart", "begin", "send", "sent", "submit", "submitted"),
    *("submission", "receive", "received", "enqueue", "enqueued", "arrive", "create", "creation", "event"),
)
# Letters and digits only, the surest first: a context length is more often the model's than the request's.
_NAMES: dict[str, tuple[str, ...]] = {
    "prompt": (
        *_tokens("prompt", "input", "context", "prefill", "request", "in"),
        *_lengths("prompt", "input", "prefill", "in"),
        *("isl", "promptevalcount", "promptsize", "inputsize", "prefillsize"),
        *_lengths("context", "request"),
    ),
    "output": (
        *_tokens("output", "completion", "generated", "generation", "decode", "response", "out", "gen"),
        *_lengths("output", "completion", "generated", "generation", "decode", "out", "gen"),
        *("osl", "candidatestokencount", "evalcount", "outputsize", "completionsize", "decodesize"),
        *_lengths("response"),
    ),
    "time": (
        *("arrivaltime", "arrivedat", "arrival", "arrivaltimestamp", "timestamp", "starttime", "starttimes"),
        *("startedat", "created", "createdat", "datetime", "time", "ts", "timegenerated", "date"),
        *(event + ending for event in _ARRIVALS for ending in ("time", "timestamp", "at", "ts")),
        *("requesttimestamp", "requestedat", "unixtime", "epoch"),  # nginx's request_time is a duration
    ),
    "prefix": ("hashids", "blockhashes", "prefixids"),
    "cached": (
        *("cachedtokens", "numcachedtokens", "cachedprompttokens", "cachedinputtokens"),
        *("cachereadinputtokens", "promptcachehittokens", "cachedcontenttokencount", "nativetokenscached"),
        *_tokens(
            "cached", "cacheread", "cachehit", "prefixhit", "prefixcachehit", "promptcached", "inputcached"
        ),
    ),
    "error": ("error", "errors", "errormessage", "failed"),
    "status": ("statuscode", "httpstatus", "status", "success"),
}
# These may hold counts, or the text itself.
_VAGUE_NAMES = {"prompt": ("prompt", "input"), "output": ("output", "completion")}
_TOTALS = ("totaltokens", "totaltokencount")  # less the prompt, for a log that has no output count
_REPEATS = ("count", "frequency", "freq", "weight", "numrequests", "requestcount", "requests")
_FILLER = ("usage", "llm", "number", "num", "n", "of", "expected", "actual", "seq", "sequence")
# For an optional role: the words that make a column likely to play it, and those that speak against.
_HINTS = {
    "time": (
        {"time", "timestamp", "ts", "date", "datetime", "at", "when", "epoch", "arrival", "arrived"},
        {
            "first",
            "per",
            "generation",
            "decode",
            "prefill",
            "queue",
            "total",
            "elapsed",
            "latency",
            "response",
        },
    ),
    "cached": ({"cache", "cached"}, {"creation", "write", "miss", "cost"}),
}
ROLES = tuple(_NAMES)
_TIME_UNITS = {
    **dict.fromkeys(("milliseconds", "millis", "msec", "ms"), "ms"),
    **dict.fromkeys(("microseconds", "micros", "us", "µs"), "us"),
    **dict.fromkeys(("nanoseconds", "nanos", "ns"), "ns"),
    **dict.fromkeys(("seconds", "secs", "sec", "s"), "s"),
}
_BRACKETED = re.compile(r"[(\[][^()\[\]]*[)\]]")


@dataclass(frozen=True)
class Choices:
    """What --column said."""

    names: Mapping[str, str]
    time_format: str | None = None

    @property
    def counts(self) -> tuple[str, ...]:
        """The roles that every request needs. A pooling model's have no output."""
        return ("prompt",) if self.names.get("output", "").lower() == IGNORED else ("prompt", "output")

    @classmethod
    def parse(cls, columns: Mapping[str, str]) -> "Choices":
        names = {role.strip().lower().replace("_", "-"): name.strip() for role, name in columns.items()}
        time_format = names.pop("time-format", None)
        if time_format not in (None, *TIME_FORMATS):
            raise InputError(
                f"{time_format!r} is not a time format.", f"Use one of {', '.join(TIME_FORMATS)}."
            )
        names = {_role_named(role): name for role, name in names.items()}
        return cls(names, time_format)


def _role_named(word: str) -> str:
    for role in ROLES:
        if squeezed(word) in (role, *_NAMES[role], *_VAGUE_NAMES.get(role, ())):
            return role
    raise InputError(f"--column has no role {word!r}.", f"Use one of {', '.join(ROLES)} or time-format.")


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def time_unit_in(label: str) -> str | None:
    """The unit that a label such as arrival_ms, timestampMs or Time (s) ends in."""
    words = _words(label)
    return _TIME_UNITS.get(words[-1]) if words else None


def _words(label: str) -> list[str]:
    return re.findall(r"[a-zµ]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower())


@lru_cache(maxsize=4096)
def _spellings(name: str) -> frozenset[str]:
    """A name as it is, and without its unit, its parents (usage.prompt_tokens) or its filler words."""
    forms = {name, _BRACKETED.sub("", name).removesuffix(".value")}
    forms |= {form.rpartition(".")[2] for form in forms}
    spellings = {squeezed(form) for form in forms}
    spellings |= {"".join(word for word in _words(form) if word not in _FILLER) for form in forms} - {""}
    if time_unit_in(name):
        spellings |= {form.removesuffix(unit) for form in spellings for unit in _TIME_UNITS}
    return frozenset(spellings)


def is_vague(name: str) -> bool:
    return any(_spellings(name).intersection(names) for names in _VAGUE_NAMES.values())


def is_total(name: str) -> bool:
    return bool(_spellings(name).intersection(_TOTALS))


def doubts_about(names: Sequence[str], used: Mapping[str, str]) -> Iterator[Message]:
    """Notes on the columns of a table that may change what its rows mean."""
    for name in map(str.strip, names):
        if squeezed(name) in _REPEATS and name not in used.values():
            text = f"Each row was read as one request: the column {name!r} was not used."
            yield Message("repeats_unused", text, column=name)
    if "cachereadinputtokens" in _spellings(used.get("cached", "")):
        text = f"{used['prompt']!r} was taken to include the cached tokens, which some APIs leave out."
        yield Message("cached_tokens_included", text, column=used["prompt"])


def passed_over(names: Sequence[str], used: Mapping[str, str], choices: Choices) -> Iterator[Message]:
    for role, (hints, against) in _HINTS.items():
        if role in used or role in choices.names:
            continue
        for name in map(str.strip, names):
            words = set(_words(name.rpartition(".")[2]))
            if words & hints and not words & against and name not in used.values():
                held = "arrival times" if role == "time" else "cached tokens"
                text = f"The column {name!r} was not used. If it holds {held}, add --column {role}=NAME."
                yield Message("column_passed_over", text, column=name, role=role)
                break


def matching(role: str, names: Sequence[str], choices: Choices) -> list[int]:
    """The positions of the names that can play this role, the surest first."""
    if role in choices.names:
        return _named(choices.names[role], names)
    tiers = (_NAMES[role], _VAGUE_NAMES.get(role, ()), _TOTALS if role == "output" else ())
    return next(filter(None, (_ranked(known, names) for known in tiers)), [])


def _ranked(known: tuple[str, ...], names: Sequence[str]) -> list[int]:
    ranked = [
        (name.count("."), min(map(known.index, found)), len(name), position)
        for position, name in enumerate(names)
        if (found := _spellings(name).intersection(known))
    ]
    return [position for *_, position in sorted(ranked)]


def _named(wanted: str, names: Sequence[str]) -> list[int]:
    if wanted.lower() == IGNORED:
        return []
    exact = [position for position, name in enumerate(names) if name.strip() == wanted]
    loose = [position for position, name in enumerate(names) if squeezed(wanted) in _spellings(name)]
    numbered = [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= len(names) else []
    return exact or loose or numbered


def find_columns(names: Sequence[str], choices: Choices) -> dict[str, int]:
    found = {role: matching(role, names, choices) for role in ROLES}
    return {role: positions[0] for role, positions in found.items() if positions}


def missing_roles(found: Iterable[str], choices: Choices) -> list[str]:
    named = (role for role, name in choices.names.items() if name.lower() != IGNORED)
    return [role for role in dict.fromkeys((*choices.counts, *named)) if role not in found]


def require_columns(source: str, names: Sequence[str], found: Iterable[str], choices: Choices) -> None:
    if "nummodelrequests" in {spelling for name in names for spelling in _spellings(name)}:
        raise InputError(
            f"{source} holds totals over many requests (num_model_requests), not single requests.",
            "Use a log with one record per request, or a /metrics scrape.",
        )
    if missing := missing_roles(set(found), choices):
        raise missing_columns_error(source, names, missing, choices)


def missing_columns_error(
    source: str, names: Sequence[str], missing: list[str], choices: Choices
) -> InputError:
    wanted = " or ".join(
        f"named {choices.names[role]!r}" if role in choices.names else f"of {role} tokens" for role in missing
    )
    shown = [repr(name.strip()[:40]) for name in names if name.strip()]
    listed = ", ".join(shown[:_SHOWN_NAMES]) + (", ..." if len(shown) > _SHOWN_NAMES else "")
    flags = " ".join(f"--column {role}=NAME" for role in missing)
    pooling = f" {NO_OUTPUT_HINT}" if missing == ["output"] else ""
    return InputError(
        f"{source} has no column {wanted}. It has: {listed or 'no names'}.",
        f"Say which it is with {flags}, or use the header prompt_tokens,output_tokens.{pooling}",
    )


def stated_time_unit(names: Sequence[str], time_name: str) -> str | None:
    """The unit in the column's name; Mooncake's traces count milliseconds without saying so."""
    keys = set(map(squeezed, names))
    # Alibaba's traces have Mooncake's keys and a chat_id, and count seconds.
    mooncake = squeezed(time_name) == "timestamp" and "inputlength" in keys and "chatid" not in keys
    return time_unit_in(time_name) or ("mooncake" if mooncake else None)
