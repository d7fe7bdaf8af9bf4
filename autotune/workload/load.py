"""From what the user typed to a workload. A file's format is told by its contents, never by its name."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from autotune.core.errors import InputError
from autotune.core.traffic import Workload
from autotune.workload.assemble import assemble
from autotune.workload.histograms import workload_from_scrapes
from autotune.workload.lifetimes import Lifetime, lifetimes_in
from autotune.workload.profiles import PROFILE_NAMES, profile_workload
from autotune.workload.readers.columns import Choices
from autotune.workload.readers.json_records import looks_like_json
from autotune.workload.readers.records import read_records
from autotune.workload.readers.rows import Reading, Rows
from autotune.workload.readers.scrapes import Scrape, looks_like_scrape, read_scrapes
from autotune.workload.readers.series import Series, joined, looks_like_answer, read_answers
from autotune.workload.readers.source import STDIN, Source, find_files, open_source
from autotune.workload.readers.table import read_table
from autotune.workload.stored import read_stored_workload
from autotune.workload.window import workload_from_lifetimes

_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip and xlsx; xls


def load_workload(
    name_or_path: str | Path | Sequence[str | Path],
    *,
    columns: Mapping[str, str] = MappingProxyType({}),
    seed: int = 0,
) -> Workload:
    """A built-in profile, or the requests in a file, a folder, a pattern or a list of them."""
    spellings = [str(name_or_path)] if isinstance(name_or_path, str | Path) else list(map(str, name_or_path))
    choices = Choices.parse(columns)
    if len(spellings) == 1 and (profile := spellings[0].lower().replace("_", "-")) in PROFILE_NAMES:
        return profile_workload(profile, seed)
    files = list(dict.fromkeys(file for spelling in spellings for file in _existing(spelling)))
    if len(files) == 1 and files[0].endswith(".npz"):
        return read_stored_workload(files[0])
    return _read_files(_name(spellings, files), files, Reading(choices), seed)


def saved_metrics(spelling: str) -> tuple[list[Scrape], list[Lifetime]]:
    """The /metrics pages and Prometheus answers that it names. A pipe is left for `load_workload`."""
    scrapes, series = list[Scrape](), list[Series]()
    for file in [] if spelling.lower().replace("_", "-") in PROFILE_NAMES else find_files(spelling):
        if not Path(file).is_file():
            break
        with open_source(file) as source:
            if looks_like_answer(source.head_text):
                series += read_answers(source)
            elif looks_like_scrape(source.head_text):
                scrapes += read_scrapes(source)
            else:
                break
    return scrapes, lifetimes_in(joined(series))


def _existing(spelling: str) -> list[str]:
    if files := find_files(spelling):
        return files
    close = difflib.get_close_matches(spelling.lower(), PROFILE_NAMES, 1)
    raise InputError(
        f"The workload {spelling} does not exist." + (f" Did you mean {close[0]}?" if close else ""),
        f"Check the path, or use a built-in profile: {', '.join(PROFILE_NAMES)}.",
    )


def _name(spellings: Sequence[str], files: Sequence[str]) -> str:
    """Without its folders: the name goes into reports and presets that leave this machine."""
    if files == [STDIN]:
        return "standard input"
    if len(spellings) == 1 and str(Path(files[0]).parent) == str(Path(spellings[0])):
        return Path(spellings[0]).resolve().name
    return Path(files[0]).name + (f" and {len(files) - 1} more" if len(files) > 1 else "")


def _read_files(name: str, files: Sequence[str], reading: Reading, seed: int) -> Workload:
    traces: list[Rows] = []
    scrapes: list[Scrape] = []
    answers: list[list[Series]] = []
    for file in files:
        with open_source(file) as source:
            _require_content(source)
            if source.head.startswith(b"PAR1"):
                from autotune.workload.readers.parquet import read_parquet  # pyarrow loads slowly

                traces.append(read_parquet(source, reading))
            elif looks_like_answer(source.head_text):
                answers.append(read_answers(source))
            elif looks_like_scrape(source.head_text):
                scrapes += _complete_scrapes(source)
            elif looks_like_json(source.head_text):
                traces.append(read_records(source, reading))
            else:
                traces.append(read_table(source, reading))
    if answers and (traces or scrapes):
        raise InputError(
            f"The workload {name} mixes Prometheus answers and other files.", "Give only one kind."
        )
    if answers:
        series = joined(each for answer in answers for each in answer)
        return workload_from_lifetimes(name, lifetimes_in(series), seed)
    if traces and scrapes:
        raise InputError(f"The workload {name} mixes traces and /metrics scrapes.", "Give only one kind.")
    return workload_from_scrapes(name, scrapes, seed) if scrapes else assemble(name, traces)


def _require_content(source: Source) -> None:
    if not source.head_text.strip():
        raise InputError(
            f"The workload {source.name} is empty.",
            "Export it again with one request on each row (prompt_tokens,output_tokens), "
            "or use a built-in profile such as chat.",
        )
    if source.head.startswith(_ARCHIVES):
        raise InputError(
            f"{source.name} is a workbook or a zip archive.", "Save the sheet as CSV, or unpack it."
        )
    if source.head.startswith(b"version https://git-lfs"):
        raise InputError(f"{source.name} is a Git LFS pointer, not the trace.", "Run `git lfs pull` first.")


def _complete_scrapes(source: Source) -> list[Scrape]:
    scrapes = read_scrapes(source)
    if not all(scrape.complete for scrape in scrapes):
        raise InputError(
            f"The /metrics scrape {source.name} lacks the histograms vllm:request_prompt_tokens and "
            "vllm:request_generation_tokens, or a part of them.",
            "Save the whole /metrics page of a vLLM server that runs without --disable-log-stats.",
        )
    return scrapes
