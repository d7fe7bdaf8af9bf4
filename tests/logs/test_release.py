import pytest

from autotune.core.candidate import Candidate
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.coverage.configure import with_ranges
from autotune.engine.releases import RELEASES
from autotune.engine.settings import default_settings
from autotune.logs.explain import explain_starts
from autotune.logs.reader import read_log
from autotune.logs.release import identify
from autotune.logs.setup import setup_from_start
from tests.logs.lines import at, banner, finished, generated, memory, only_start
from tests.support import ROOT, SHARED, autotune, needs_shared

BLOCKS = 3000
WORDS = {"BS": "bs", "SEQ": "seq", "QUERY": "query", "CTX": "blocks", "BLOCK": "block"}
FIELDS = {"lin": "", "exp": ", limit", "pad": ", pad_max, pad_percent"}
EVERY_STRATEGY = [(row.id, name) for row in RELEASES.values() for name in row.strategies if name != "file"]


def planned(engine, strategy, **variables):
    settings = default_settings(engine, max_model_len=8192, max_num_seqs=16, enable_prefix_caching=False)
    variables = {f"VLLM_{name}": value for name, value in variables.items()}
    return plan_buckets(with_ranges(Candidate(settings=settings), strategy, variables), BLOCKS)


def log_of(plan, version=None):
    release, budget = plan.release, plan.candidate.settings.max_num_batched_tokens
    text = at(0, f"non-default args: {{'max_num_seqs': 16, 'max_num_batched_tokens': {budget}}}")
    text += banner(0, version or release.vllm, 8192, extra="enable_prefix_caching=False")
    text += f"Usable num_blocks: {BLOCKS}, actual\n" if release.v1 else f"# HPU blocks: {BLOCKS}, # CPU\n"
    for phase, second in (("prompt", 1), ("decode", 2)):
        ranges = [
            f"{WORDS[name.partition('_')[2]]}:{list(values)}"
            for name, values in plan.ranges.items()
            if name.startswith(phase.upper())
        ]
        text += (
            f"{phase.title()} bucket config (min, step, max_warmup{FIELDS[plan.strategy]}) "
            f"{', '.join(ranges)}\n"
        )
        listed = getattr(plan, phase)
        if release.bucketing == "per_dimension":
            text += f"Generated {len(listed)} {phase} buckets: {[(b[0], b[second]) for b in listed]}\n"
        else:
            text += generated(phase, listed)
    if release.vllm.startswith("0.5."):
        text = text.replace("hpu_model_runner", "habana_model_runner")
    return text if release.v1 else text.replace("a V1 LLM", "an LLM")


def release_of(start):
    identity = identify(start)
    return identity.release and identity.release.id, identity.note and identity.note.code


def replanned(setup):
    stated = dict(setup.settings)
    settings = default_settings(stated.pop("engine"), **stated)
    return plan_buckets(
        Candidate(settings=settings, env=setup.env, bucket_list=setup.bucket_list), settings.kv_blocks
    )


@pytest.mark.parametrize(("engine", "strategy"), EVERY_STRATEGY)
def test_a_setup_from_any_releases_log_gives_the_logged_buckets(engine, strategy):
    plan = planned(
        engine, strategy, PROMPT_SEQ_BUCKET_STEP=1024, DECODE_BLOCK_BUCKET_STEP=512, PROMPT_CTX_BUCKET_STEP=16
    )
    start = only_start(log_of(plan))
    setup = setup_from_start(start)
    assert (setup.settings["engine"], setup.notes) == (engine, [])
    assert (replanned(setup).prompt, replanned(setup).decode) == (plan.prompt, plan.decode)
    assert not explain_starts([start]).findings


def test_the_buckets_overrule_the_banner():
    release, note = release_of(only_start(log_of(planned("plugin-0.11", "exp"), "0.26.0")))
    assert release == "plugin-0.11"
    assert note == "banner_overruled"


def test_buckets_that_no_release_makes_are_said_to_differ():
    start = only_start(log_of(planned("plugin-0.26", "exp")).replace("(1, 128, 0)", "(1, 127, 0)"))
    assert identify(start).regenerated == {"prompt": False, "decode": True}
    assert [finding.code for finding in explain_starts([start]).findings] == ["buckets_differ"]


def test_a_newer_release_uses_the_nearest_and_says_so():
    release, note = release_of(only_start(banner(version="0.31.0")))
    assert release == "plugin-0.30"
    assert note == "release_unknown"


def test_a_log_without_any_clue_names_no_release():
    assert release_of(only_start("Avg latency: 1.5 seconds")) == (None, None)


def test_slicing_that_corrupts_output_is_an_error_although_the_start_looks_healthy():
    text = log_of(planned("plugin-0.26", "pad", PROMPT_CTX_BUCKET_STEP=64))
    for sliced, codes in ((True, ["slicing_corrupts_output"]), (False, [])):
        start = only_start(text + at(22, f"    enable_fsdpa_slicing: {sliced}"))
        assert [finding.code for finding in explain_starts([start]).findings] == codes


def test_the_logged_lists_stand_in_for_a_bucket_file_and_host_variables_stay_behind():
    buckets = ((1, 512, 0), (8, 1, 64))
    text = (
        banner()
        + at(1, "    VLLM_BUCKETING_FROM_FILE: /config/buckets.txt")
        + "VLLM_PORT=tcp://10.0.0.1:80\n"
    )
    text += memory() + generated("prompt", buckets[:1]) + generated("decode", buckets[1:]) + finished()
    setup = setup_from_start(only_start(text))
    assert (setup.bucket_list, setup.env) == (buckets, {"VLLM_GRAPH_RESERVED_MEM": "0.1"})
    assert any("--max-num-seqs" in note for note in setup.notes)


def test_buckets_from_a_log_are_the_logged_ones():
    log = ROOT / "studies" / "example-server.log"
    shown, logged = autotune("buckets", "--from-log", log, "--json").json, read_log(log)[0].bucket_lists
    assert (shown["prompt"], shown["decode"]) == ([*map(list, logged.prompt)], [*map(list, logged.decode)])


@needs_shared
@pytest.mark.parametrize(
    ("log", "release"),
    [
        ("logs/00-two-runs-pasted", "fork-1.17"),
        ("logs/01-docs-full-startup-partial-capture", "fork-1.17"),
        ("logs/09-notebook-memory-split", "fork-1.18"),
        ("logs/23-v1-finished-profiling-exit", "plugin-0.14"),
        ("vllm-cpu/runs/fakehpu_default", "fork-1.20"),
    ],
)
def test_the_release_of_a_real_log_is_told_without_doubt(log, release):
    assert {release_of(start) for start in read_log(SHARED / f"{log}.log")} == {(release, None)}


@needs_shared
def test_a_real_log_whose_banner_is_wrong_is_regenerated_exactly():
    log = SHARED / "logs" / "20-v1-fp8-full-warmup-tqdm.log"
    document = autotune("explain", log, "--json").json
    [start] = document["starts"]
    assert (start["banner_release"], start["release"]) == ("plugin-0.15", "plugin-0.14")
    assert start["regenerated"] == {"prompt": True, "decode": True}
    assert "release_mismatch" in [finding["code"] for finding in document["findings"]]
    [logged] = read_log(log)
    plan = replanned(setup_from_start(logged))
    assert (plan.prompt, plan.decode) == (logged.bucket_lists.prompt, logged.bucket_lists.decode)
    assert (len(plan.prompt), len(plan.decode)) == (48, 162)
