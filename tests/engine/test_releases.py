"""Telling releases apart, and the memory rules that differ between them."""

import ast
import re

import pytest

from autotune.engine.detect import release_from_versions
from autotune.engine.memory import captured_graphs, profile_shape, split_memory
from autotune.engine.releases import RELEASES, ReleaseSpan, get_release, known_release, nearest_note
from tests.engine.helpers import candidate, plan, ranges
from tests.support import LLAMA_8B, ROOT, autotune


@pytest.mark.parametrize(
    ("versions", "release", "guessed"),
    [
        ({"vllm": "0.5.3.post1+gaudi117"}, "fork-1.17", False),
        ({"vllm": "0.5.3.post1", "habana-torch-plugin": "1.18.0.524"}, "fork-1.18", False),
        ({"vllm": "0.5.3.post1"}, "fork-1.18", True),
        ({"vllm": "0.9.0.1+gaudi122"}, "fork-1.22", False),
        ({"vllm": "0.8.5"}, "fork-1.21", True),
        ({"vllm_gaudi": "0.14.1", "vllm": "0.14.1+empty"}, "plugin-0.14", False),
        ({"vllm_gaudi": "0.14.1", "vllm": "0.15.0"}, "plugin-0.14", True),
        ({"vllm_gaudi": "0.0.1.dev5", "vllm": "0.17.1"}, "plugin-0.17", False),
        ({"vllm_gaudi": "0.20.0"}, "plugin-0.19", True),
        ({"vllm_gaudi": "0.30.0", "vllm": "0.30.0+empty"}, "plugin-0.30", False),
        ({"vllm_gaudi": "1.2.0"}, "plugin-1.2", True),
        ({}, None, False),
    ],
)
def test_installed_versions_name_the_release_and_a_guess_says_so(versions, release, guessed):
    found, note = release_from_versions(versions)
    assert (found, note is not None) == (release, guessed)


@pytest.mark.parametrize(
    ("engine", "args", "reserve", "blocks"),
    [("fork-1.18", (), 28.8, 2764), ("fork-1.19", (), 7.2, 4147), ("plugin-0.17", (), 7.2, 4146),
     ("fork-1.18", ("--enforce-eager",), 0, 4608)],
)  # fmt: skip
def test_free_memory_is_split_by_the_releases_defaults(engine, args, reserve, blocks):
    memory, count = split_memory(candidate(engine, args=args), 80, 16 * 2**20)
    assert (memory.graph_reserve, memory.margin, count) == pytest.approx((reserve, 8, blocks))


@pytest.mark.parametrize(
    ("engine", "shape"),
    [("fork-1.17", (64, 1024, 0)), ("fork-1.18", (64, 64, 0)), ("fork-1.20", (4, 1024, 0)),
     ("plugin-0.26", None)],
)  # fmt: skip
def test_the_fork_profiles_with_its_largest_prompt(engine, shape):
    assert profile_shape(plan(engine)) == shape


def test_the_fork_captures_the_smallest_prompts_within_its_budget():
    def size(phase, bucket):
        return bucket[1] / 128 if phase == "prompt" else 0.0

    env = ranges(prompt_bs=(1, 1, 1), prompt_seq=(128, 128, 1024)) | {"PT_HPU_LAZY_MODE": 1}
    assert list(captured_graphs(plan("fork-1.20", env), 7, size)["prompt"]) == [
        (1, length, 0) for length in (128, 256, 384)
    ]


def test_a_release_newer_than_any_known_keeps_its_name_and_has_no_image():
    newer = get_release(candidate("plugin-v0.35.1").settings.engine)
    assert (newer.id, newer.image, newer.warms_pooling) == ("plugin-0.35", None, True)
    assert known_release(newer.id).id == "plugin-0.33"
    notes = [nearest_note(name) for name in ("plugin-0.26", "plugin-0.30", "plugin-0.35")]
    assert [note and note.code for note in notes] == [None, "release_inferred", "release_unknown"]


def test_a_span_ends_before_the_release_that_mends_it():
    span = ReleaseSpan("plugin-0.24", fixed_in="plugin-0.33")
    assert (span.ids[1], str(span)) == ("plugin-0.26", "plugin-0.24 to plugin-0.30")
    assert get_release("plugin-0.35") not in span
    assert get_release("plugin-0.35") in ReleaseSpan("plugin-0.11")


@pytest.mark.parametrize(("length", "before", "after"), [(8192, 63, 58), (32768, 99, 87), (131072, 148, 111)])
def test_exp_stops_at_three_caches_from_0_30(length, before, after):
    """The counts are those of the plugin's own code, before and after its pull request 1700."""
    stated = {"cache": 4100, "length": length, "max_num_seqs": 256, "max_num_batched_tokens": 2048}
    old, new = (plan(engine, **stated) for engine in ("plugin-0.26", "plugin-0.30"))
    assert (len(old.decode), len(new.decode), new.top_decode_blocks) == (before, after, 12300)


_RELEASE_ID = re.compile(r"(?<!such as )\b(fork|plugin)-v?\d")
_IDENTITY = {"id", "engine", "vllm", "bucketing", "release", "version"}


def release_tests(source):
    """The lines that name a release, or hold a release, version or family against a literal."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Constant(str(text)) if node not in docstrings and _RELEASE_ID.search(text):
                yield node.lineno
            case ast.Compare(left, _, [right]) | ast.Call(ast.Attribute(left, "startswith"), [right]):
                name = getattr(left, "attr", getattr(left, "id", None))
                literal = r"['(\[]+(\d+[.,]|fork|plugin|per_dimension|whole_prompt|chunked)"
                if name in _IDENTITY and re.match(literal, ast.unparse(right)):
                    yield node.lineno


@pytest.mark.parametrize(
    "source",
    ['fix = "Use fork-1.20 or later."', 'release.startswith("plugin")', 'release.vllm.startswith("0.5.")',
     "vllm < (0, 5)", 'release.bucketing in ("chunked", "whole_prompt")'],
)  # fmt: skip
def test_a_release_test_is_recognised(source):
    assert list(release_tests(source)) == [1]


def test_only_the_table_names_a_release_or_compares_a_version():
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for path in (ROOT / "autotune").rglob("*.py")
        if path.name not in ("releases.py", "table.py")
        and re.search("release|fork|plugin|vllm", source := path.read_text())
        for line in release_tests(source)
    ]
    assert found == []


def test_a_row_never_takes_its_image_or_log_line_from_the_row_above():
    lines = [release.finished_at_line for release in RELEASES.values() if not release.inferred]
    assert len(set(lines)) == len(lines)
    assert RELEASES["plugin-0.30"].finished_at_line is None
    assert RELEASES["fork-1.22"].image
    assert RELEASES["plugin-0.10"].image is None


@pytest.mark.parametrize(
    ("engine", "env", "code", "ignored"),
    [
        ("plugin-0.26", {"VLLM_DECODE_BS_BUCKET_STEP": 8}, "exp_ignores_ranges", True),
        ("plugin-0.26", {"VLLM_DECODE_BATCH_BUCKET_STEP": 8}, "misspelt", True),
        ("plugin-0.26", {"VLLM_LOGGING_LEVEL": "INFO"}, "passed_on", False),
        ("fork-1.20", {"VLLM_DECODE_BS_BUCKET_STEP": 8}, "sets_range", False),
        ("fork-1.20", {"VLLM_PROMPT_CTX_BUCKET_STEP": 8}, "not_in_release", True),
    ],
)
def test_a_variables_effect_has_a_code(engine, env, code, ignored):
    assert [(effect.text.code, effect.ignored) for effect in plan(engine, env).effects] == [(code, ignored)]


@pytest.mark.parametrize("engine", RELEASES)
def test_every_release_can_be_predicted(engine):
    shape = ("--input-len", 300, "--output-len", 8, "--batch-size", 4)
    result = autotune(
        "predict", "--engine", engine, "--device", "gaudi3", "--model", LLAMA_8B, *shape, "--json"
    ).json
    assert (result["status"], result["source"]) == ("ok", "predicted")
    assert result["output_tokens_per_second"] > 0
