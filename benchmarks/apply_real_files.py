"""`autotune apply --write` on copies of real deployments.

    python -m benchmarks.apply_real_files FOLDER_OR_FILE... [--each 8]

Each server gets a study of its own baseline, with a pick of ranges and a pick with a bucket file. Their
figures are made up: the edit is what is checked. After each, the file must read back as the pick, keep its
other servers and lines, be what `patch` makes of the diff, pass its schema, and not change again.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.coverage.configure import with_bucket_list, with_ranges
from autotune.engine.releases import DEFAULT_RELEASE, get_release
from autotune.engine.settings import default_settings
from autotune.engine.variables import FROM_FILE
from autotune.inputs.files.read import read_servers
from autotune.inputs.files.server import Server
from autotune.study.study import Study
from tests.apply.checks import apply_and_check, check_schema, lost_lines
from tests.presets.studies import LISTED, RANGES, make_study

_SUFFIXES = (".sh", ".yaml", ".yml", ".env", ".json")


def study_of(server: Server) -> Study:
    study, inputs = make_study(), server.inputs
    stated = {"max_model_len": study.spec.model.max_positions, **inputs.settings}
    release = get_release(stated.pop("engine", DEFAULT_RELEASE))
    listed = parse_bucket_file(inputs.bucket_text, release) if inputs.bucket_text else None
    env = {name: value for name, value in inputs.env.items() if name != FROM_FILE}
    baseline = Candidate(settings=default_settings(release.id, **stated), env=env, bucket_list=listed)
    picks = {"ranges": with_ranges(baseline, "lin", RANGES)}
    if release.reads_bucket_file and server.format not in ("opea", "recipe"):
        picks["recommended"] = with_bucket_list(baseline, LISTED)
    summary = study.config("ranges")
    outcome = study.outcome.but(picks={name: summary.but(candidate=pick) for name, pick in picks.items()})
    return replace(study, spec=study.spec.but(baseline=baseline), outcome=outcome)


def is_engine(server: Server) -> bool:
    """As against a client's or a build's file that only mentions vLLM."""
    states_config = "model" in server.inputs.settings or any("_BUCKET_" in name for name in server.inputs.env)
    return server.problem is None and states_config


def passes_schema(path: Path, form: str) -> bool:
    try:
        check_schema(path, form)
    except Exception:  # noqa: BLE001 (each validator has its own)
        return False
    return True


def check(source: Path, index: int, server: Server, select: str | None) -> list[bytes]:
    """The other lines that changed."""
    study, lost = study_of(server), []
    for pick in study.outcome.picks:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "copy")).mkdir()
            for sibling in (file for file in source.parent.iterdir() if file.is_file()):
                shutil.copyfile(sibling, folder / sibling.name)
            path = folder / source.name
            valid = passes_schema(path, server.format)
            apply_and_check(study, pick, path, index, select)
            assert passes_schema(path, server.format) or not valid, "it no longer passes its schema"
            lost += lost_lines(source.read_bytes(), path.read_bytes())
    return list(dict.fromkeys(lost))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("places", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=8, help="the most files of one format from one place")
    options = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    for place in options.places:
        taken: Counter[str] = Counter()
        for path in [place] if place.is_file() else sorted(place.rglob("*")):
            if path.suffix not in _SUFFIXES or not path.is_file():
                continue
            if b"vllm" not in path.read_bytes().lower():
                continue
            try:
                servers = read_servers(path)
            except InputError:
                continue  # which files are read is another benchmark's question
            found = next((pair for pair in enumerate(servers) if is_engine(pair[1])), None)
            if found is None or taken[found[1].format] >= options.each:
                continue
            index, server = found
            taken[server.format] += 1
            try:
                lost = check(path, index, server, server.name if len(servers) > 1 else None)
                verdict, detail = "passed", f"also changed: {lost}" if lost else ""
            except InputError as error:
                verdict, detail = "refused", error.cause
            except Exception as error:  # noqa: BLE001 (counted, and the run fails)
                verdict, detail = "FAILED", repr(error)
            counts[server.format, verdict] += 1
            print(f"{verdict:8}{server.format:17}{str(path)[-70:]}  {detail[:240]}", flush=True)
    for (form, verdict), count in sorted(counts.items()):
        print(f"{form:17}{verdict:8}{count}")
    return int(not counts or any(verdict == "FAILED" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
