"""What must hold after any `apply --write`. The benchmark asks the same of real files."""

import re
import shutil
import subprocess
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache

import yaml

from autotune.apply.plan import plan_edits
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.variables import FROM_FILE, SKIP_WARMUP
from autotune.inputs.files.read import read_servers
from tests.presets.studies import config_of

# Only a line that says one of these may change or go.
_TUNED = re.compile(
    rb"(?i)VLLM_\w*(BUCKET|WARMUP|SLICE)|max.num.batched|failureThreshold|start.period|progressDeadline|autotune"
)


def with_picks(study, **candidates):
    picks = {name: config_of(name, candidate) for name, candidate in candidates.items()}
    return replace(study, outcome=study.outcome.but(picks=study.outcome.picks | picks))


def state(server):
    return server.inputs.env, server.inputs.settings, server.inputs.secrets, server.inputs.bucket_text


def assert_runs(server, candidate):
    env = {name: value for name, value in server.inputs.env.items() if name != FROM_FILE}
    if SKIP_WARMUP not in candidate.env and env.get(SKIP_WARMUP) == "false":
        del env[SKIP_WARMUP]
    assert env == candidate.env
    text = server.inputs.bucket_text
    assert (text and parse_bucket_file(text, candidate.settings.engine)) == candidate.bucket_list
    for name, value in server.inputs.settings.items():
        assert name == "engine" or value == getattr(candidate.settings, name)


def lost_lines(old, new):
    """The lines of `old` that `new` lacks, byte for byte and in order, but for those that a pick tunes."""
    before, after = (data.rstrip(b"\r\n").split(b"\n") for data in (old, new))
    before, after = ([*lines[:-1], lines[-1] + b"\r" * (b"\r\n" in old)] for lines in (before, after))
    codes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    gone = [at for tag, start, end, _, _ in codes if tag != "equal" for at in range(start, end)]
    below_name = {at for at in gone if at and before[at].strip(b' -"').startswith((b"value", b"2048"))}
    return [before[at] for at in gone if not _TUNED.search(before[at - (at in below_name)])]


def apply_and_check(study, pick, path, index=0, select=None):
    """Applies the pick twice: once through `patch` in a copy of the folder, and once by writing."""
    before = read_servers(path)
    edits = plan_edits(study, pick, path, select)
    copy = shutil.copytree(
        path.parent, path.parent.with_name(f"{path.parent.name}-patched"), dirs_exist_ok=True
    )
    edits.write()
    after = read_servers(path)
    assert_runs(after[index], study.config(pick).candidate)
    assert after[index].inputs.secrets == before[index].inputs.secrets
    del before[index], after[index]
    assert list(map(state, after)) == list(map(state, before))
    if edits.diff and "diff_for_reading" not in [note.code for note in edits.notes]:
        command = ["patch", "--binary", "--fuzz=0", "--batch", "-p1"]
        subprocess.run(
            command, input=edits.diff.encode(edits.encoding), cwd=copy, check=True, capture_output=True
        )
        assert all((copy / file.name).read_bytes() == file.read_bytes() for file in edits.changed)
    again = plan_edits(study, pick, path, select)
    assert (again.diff, again.changed) == ("", [])
    return edits


@cache
def _compose_validator():
    from check_jsonschema.builtin_schemas import get_builtin_schema
    from jsonschema.validators import validator_for

    schema = get_builtin_schema("vendor.compose-spec")
    return validator_for(schema)(schema)


def check_schema(path, form):
    """Raises if the file is not valid. Charts' values and custom resources are only parsed."""
    if form in ("shell", "docker", "env"):
        script = path.read_text("utf-8-sig").encode()
        subprocess.run(["bash", "-n"], input=script, check=True, capture_output=True)
        return
    for document in filter(None, yaml.safe_load_all(path.read_bytes())):
        if form == "compose":
            _compose_validator().validate(document)
        elif form == "kubernetes":
            import kubernetes_validate

            for item in document.get("items", [document]):
                kubernetes_validate.validate(item, kubernetes_validate.latest_version(), strict=True)
