"""Time series as Prometheus's HTTP API gives them, asked for or saved."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import shortened
from autotune.core.traffic import Floats
from autotune.workload.readers.scrapes import Labels, short_name
from autotune.workload.readers.source import Source

NEEDED_METRICS = (
    "vllm[:_](request_(prompt|generation)_tokens_.+|request_success_total|(gpu_)?prefix_cache_.+|cache_config_info)"
    "|process_start_time_seconds"
)
SAVE_THIS = f'Save the answer to the query {{__name__=~"{NEEDED_METRICS}"}}[1h], or give --prometheus URL.'
_ANSWER = re.compile(r'"resultType"\s*:\s*"(?:matrix|vector|scalar|string)"|"errorType"\s*:')
_REMARK_LINE = re.compile(r"^[ \t]*(?://|#|```|~~~)[^\r\n]*", re.MULTILINE)  # no line of JSON starts so
_FIRST_KEY = re.compile(r'\s*\{\s*"(?:status|data|resultType|result|error|errorType|isPartial|warnings)"\s*:')


@dataclass(frozen=True, eq=False)
class Series:
    name: str  # short, and empty once a function has dropped it
    labels: Labels
    times: Floats  # ascending
    values: Floats

    def latest(self, since: float, until: float) -> float | None:
        index = int(np.searchsorted(self.times, until, side="right")) - 1
        return float(self.values[index]) if index >= 0 and self.times[index] >= since else None


def looks_like_answer(head: str) -> bool:
    head = _REMARK_LINE.sub("", head)
    return bool(_FIRST_KEY.match(head) and (_ANSWER.search(head) or '"metric"' in head))


def read_answers(source: Source) -> list[Series]:
    """One answer, or several in a row."""
    text, found, at = _REMARK_LINE.sub("", source.whole_text()).strip(), list[Series](), 0
    while at < len(text):
        try:
            answer, at = json.JSONDecoder().raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = f"The Prometheus answer {source.name} is cut off, or is not valid JSON."
            raise InputError(cause, "Save it again.") from error
        found += series_in(answer, source.name)
        while text[at : at + 1].isspace() or text[at : at + 1] == "\ufeff":
            at += 1
    return found


def series_in(answer: Mapping[str, Any], place: str) -> list[Series]:
    try:
        if answer.get("status") == "error":
            said = shortened(one_line(str(answer.get("error"))), 200)
            raise InputError(f"{place} gives an error of Prometheus: {said}.", SAVE_THIS)
        return [_series(each) for each in answer.get("data", answer)["result"]]
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{place} does not give time series as Prometheus does.", SAVE_THIS) from error


def _series(result: Mapping[str, Any]) -> Series:
    labels = {str(name): str(value) for name, value in result["metric"].items()}
    name = short_name(labels.pop("__name__", ""))
    points = [result["value"]] if "value" in result else result.get("values", [])
    samples = np.array(points, dtype=np.float64).reshape(-1, 2)
    times, values = samples[np.isfinite(samples).all(axis=1) & (samples[:, 1] >= 0)].T
    return Series(name, tuple(sorted(labels.items())), times, values)


def joined(pieces: Iterable[Series]) -> list[Series]:
    """One series for each name and set of labels, with each moment once."""
    alike: dict[tuple[str, Labels], list[Series]] = defaultdict(list)
    for piece in pieces:
        alike[piece.name, piece.labels].append(piece)
    whole = []
    for (name, labels), parts in alike.items():
        times, first = np.unique(np.concatenate([part.times for part in parts]), return_index=True)
        if len(times):
            whole.append(Series(name, labels, times, np.concatenate([part.values for part in parts])[first]))
    return whole
