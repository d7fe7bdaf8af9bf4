"""A user who follows the printed fixes ends with a config that has no error."""

import ast
import random
import re

import pytest

from autotune.core.errors import InputError
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.releases import RELEASES
from tests.engine.helpers import candidate, errors, linear

ADVISED = ("prompt_shapes_uncovered", "decode_shapes_uncovered", "decode_blocks_above_top")


def followed(config, fix):
    if config.bucket_list is None:
        env = {name: value for name, value in config.env.items() if f"leave {name} unset" not in fix}
        return config.but(env=env | dict(re.findall(r"(VLLM_\w+)=(\w+)", fix)))
    add, _, remove = (
        set(map(ast.literal_eval, re.findall(r"\([\d, ]+\)", part))) for part in fix.partition("remove")
    )
    return config.but(bucket_list=tuple(sorted(set(config.bucket_list) - remove | add)))


def careless_configs(engine, rng):
    release = RELEASES[engine]
    base = {"length": rng.choice([2048, 4096, 8192, 40960]), "max_num_seqs": rng.choice([21, 64, 256])}
    query = "prompt_query" if release.bucketing == "chunked" else "prompt_seq"
    blocks = (rng.choice([128, 256]), rng.choice([128, 512]), rng.choice([512, 1024, 50_000]))
    yield candidate(engine, **base) if base["length"] < 40960 or release.v1 else candidate(engine)
    yield candidate(
        engine,
        linear(**{query: (128, rng.choice([128, 512]), 1024)}, decode_bs=(1, 16, 16), decode_block=blocks),
        **base | {"length": min(base["length"], 8192)},
    )
    if release.reads_bucket_file:
        yield candidate(engine, buckets=[(1, 512, 0), (1, 1024, 4), (8, 1, 64), (16, 1, 256)], **base)


@pytest.mark.parametrize("turns", [2, pytest.param(25, marks=pytest.mark.slow)])
@pytest.mark.parametrize("engine", RELEASES)
def test_following_the_fixes_leaves_no_error(engine, turns):
    rng, mended = random.Random(engine), 0
    for config in (config for _ in range(turns) for config in careless_configs(engine, rng)):
        cache = rng.choice([1001, 4127, 7593])
        try:
            found = errors(plan_buckets(config, cache))
        except InputError:
            continue
        for finding in found:
            assert finding.code in (*ADVISED, "decode_bucket_above_cache")
            config = followed(config, finding.fix)
        assert not errors(plan_buckets(config, cache)), (config, cache)
        mended += bool(found)
    assert mended
