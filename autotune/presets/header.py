"""What a preset holds for, where its figures come from, and how it was checked."""

import textwrap
from collections.abc import Iterable, Iterator

from autotune import __version__
from autotune.core.candidate import Candidate
from autotune.core.messages.figures import GRAPH_MEMORY, THROUGHPUT, WARMUP
from autotune.core.messages.message import Message
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import plural, tally
from autotune.core.outcome import ConfigSummary
from autotune.core.result import Result
from autotune.core.units import format_gib, format_seconds
from autotune.engine.layout import is_pooling
from autotune.engine.variables import SLICING
from autotune.presets.left_out import left_out_lines, left_out_of
from autotune.presets.quoting import comments
from autotune.presets.recipe_cache import config_key
from autotune.presets.secrets import Secrets, secrets_of
from autotune.study.study import Study

VERSION = 1  # of the presets' layout
MARK = "autotune preset"
_SOURCES = {"predicted": "predicted", "measured": "measured", "cpu": "on a CPU, not a Gaudi"}
_MOST_SHAPES = 20
_LABEL_WIDTH = 10  # "Workload: "
_WIDTH = 106  # with the comment mark, within 110 columns

Header = list[tuple[str, str]]  # label, text


def header_of(study: Study, pick: str, config: ConfigSummary, named: str = "STUDY") -> Header:
    """`named` is what its commands call the study. A preset travels, so it names no folder."""
    settings, workload = config.candidate.settings, study.spec.workload
    cards = plural(settings.tensor_parallel_size, "card")
    return [
        ("Model", settings.model),
        ("Engine", f"{settings.engine} on {settings.device}, {cards}, up to {settings.max_model_len} tokens"),
        ("Workload", f"{workload.name} ({workload.requests:,} requests; {study.spec.load})"),
        *_guessed(study.spec.guessed),
        ("Figures", _figures(config.result, pooling=is_pooling(settings))),
        *([("Worst", str(config.worst_case))] if config.worst_case else []),
        ("Checked", config.checked),
        ("Verify", _verification(study, pick, config, named)),
        *_unwarmed(config.predicted or config.result),
        *(("UNSAFE", f"{finding.message} {finding.fix}".strip()) for finding in config.unsafe),
        *(("Note", remark) for remark in dict.fromkeys((*config.remarks, *config.result.caveats))),
        *(("Note", note) for note in _notes(study, config)),
        *_secrets(secrets_of(study, config.candidate)),
        *left_out_lines(left_out_of(study, config.candidate)),
    ]


def _guessed(settings: tuple[str, ...]) -> Header:
    text = (
        f"The server did not tell these, and nothing stated them: {', '.join(settings)}. If it runs "
        "otherwise, do not deploy this: sweep again with its deployment as --env-file."
    )
    return [("GUESSED", text)] if settings else []


def _unwarmed(result: Result) -> Header:
    shapes = result.unwarmed[:_MOST_SHAPES]
    more = (result.unwarmed_shapes or 0) - len(shapes)
    text = ", ".join(map(str, shapes)) + (f" and {more:,} more" if more > 0 else "")
    source = _SOURCES[result.source_of("unwarmed_shapes")]
    return [("Unwarmed", f"these shapes of the workload compile ({source}): {text}")] if shapes else []


def _secrets(secrets: Secrets) -> Header:
    if not secrets.of_baseline:
        return []
    text = f"The baseline had {', '.join(secrets.of_baseline)}. No value is stored: supply each by name."
    if secrets.required:
        text += f" The server must not start without {', '.join(secrets.required)}."
    return [("Secrets", text)]


def _figures(result: Result, *, pooling: bool) -> str:
    """Each figure under its source."""
    rate = result.output_tokens_per_second or 0
    texts = {
        THROUGHPUT: f"{rate:,.1f} requests/s" if pooling else f"{rate:,.0f} output tokens/s",
        WARMUP: f"warm-up {format_seconds(result.warmup_seconds)}",
        GRAPH_MEMORY: f"graph memory {format_gib(result.graph_memory_gib)}",
    }
    by_source: dict[str, list[str]] = {}
    for figure, text in texts.items():
        if figure.of(result) is not None:
            by_source.setdefault(_SOURCES[result.source_of(figure.field)], []).append(text)
    parts = [f"{source}: {', '.join(known)}" for source, known in by_source.items()]
    parts += [f"{result.buckets} buckets"] if result.buckets is not None else []
    parts += [] if result.ok else [f"it does not start ({_SOURCES[result.source]}: {result.status})"]
    return "; ".join(parts) or "none"


def _verification(study: Study, pick: str, config: ConfigSummary, named: str) -> str:
    found = study.verification(config.candidate)
    if found is None:
        return f"not run. Check its output on a card with: autotune verify {named} --pick {pick}"
    where = "on a card" if found.source == "measured" else _SOURCES[found.source]
    if found.passed:
        return f"{tally(found.checks)} ({where}; {found.date})"
    failures = " ".join(f"{check.name}: {check.detail}" for check in found.checks if not check.passed)
    return f"FAILED ({where}; {found.date}). Do not deploy it. {failures}"


def _notes(study: Study, config: ConfigSummary) -> Iterator[Message]:
    length, most = config.candidate.settings.max_model_len, study.spec.model.max_positions
    if length < most:
        text = (
            f"Requests of over {length:,} tokens, prompt and output together, are refused, although the "
            f"model takes {most:,}. To allow them, sweep again with --max-model-len."
        )
        yield Message("length_limited", text, max_model_len=length, max_positions=most)
    if config.candidate.env.get(SLICING) == "false":
        text = f"{SLICING} is off, because attention slicing can corrupt output with these buckets."
        yield Message("slicing_off", text)
    if study.outcome and not study.outcome.finished:
        yield Message("study_unfinished", "The study has not finished, so this pick may still change.")
    if features := ", ".join(study.spec.unmodelled):
        text = f"These change buckets and are not modelled: {features}."
        yield Message("not_modelled", text, features=features)


def header_comments(
    pick: str, candidate: Candidate, secrets: Secrets, header: Iterable[tuple[str, str]]
) -> str:
    """Programs read the title, the fields under it and the Use line. The rest is for people."""
    lines = [
        f"{MARK} v{VERSION}: {pick}, config {config_key(candidate)} (autotune {__version__})",
        f"engine={candidate.settings.engine} device={candidate.settings.device}",
        *([f"secrets={','.join(secrets.of_baseline)}"] if secrets.of_baseline else []),
    ]
    for label, text in header:
        # A command stays on one line, to be copied.
        whole = label in ("Model", "Use", "Then")
        parts = (
            [text] if whole else textwrap.wrap(one_line(text), _WIDTH - _LABEL_WIDTH, break_on_hyphens=False)
        )
        lines += [f"{label + ':' if not row else '':{_LABEL_WIDTH}}{part}" for row, part in enumerate(parts)]
    return comments(lines)
