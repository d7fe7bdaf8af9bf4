"""Lists, lookups and errors produced by each release's own code, through the real command."""

import json

import pytest

from autotune.engine.releases import RELEASES
from tests.engine.helpers import env_flags
from tests.support import SHARED, autotune, needs_shared


def arguments(case, folder):
    settings = dict(case["settings"])
    caching = "--enable-prefix-caching" if settings.pop("prefix_caching") else "--no-enable-prefix-caching"
    args = ["--engine", case["release"], "--device", "gaudi3", caching, *env_flags(case["env"])]
    args += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    args += [f"--lookup={each['phase']}:{','.join(map(str, each['shape']))}" for each in case["lookups"]]
    if case["bucket_file"] is not None:
        (folder / "buckets.txt").write_text(case["bucket_file"])
        args.append(f"--env=VLLM_BUCKETING_FROM_FILE={folder / 'buckets.txt'}")
    return args


@needs_shared
@pytest.mark.parametrize("release", [name for name, row in RELEASES.items() if not row.inferred])
def test_the_command_matches_every_golden_case(release, tmp_path):
    lines = (SHARED / "engine" / "golden" / f"{release}.jsonl").read_text().splitlines()
    assert len(lines) == 40
    for case in map(json.loads, lines):
        ran = autotune("buckets", "--json", *arguments(case, tmp_path))
        assert ran.code == (2 if case["error"] else 0), (case["id"], ran.stderr)
        if case["error"]:
            assert ran.json["fix"], case["id"]
            continue
        document = ran.json
        assert (document["prompt"], document["decode"]) == (case["prompt"], case["decode"]), case["id"]
        for found, expected in zip(document["lookups"], case["lookups"], strict=True):
            assert {key: found[key] for key in expected} == expected, case["id"]
