"""What happens under traffic: shapes that were not warmed, and a full KV cache."""

from autotune.core.candidate import Bucket, Phase
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.buckets import triple
from autotune.logs.rules.rule import INT, NUMBER, integers, rule
from autotune.logs.start import Unwarmed

MOST_COUNTED = 100_000  # distinct unwarmed shapes of one start
MOST_LISTED = 200
_SHAPE = rf"\(({INT}(?:, ?{INT}){{1,2}})\)"
_SHORTEST_QUERY = 128  # fork-1.22 runs a shorter fallback bucket at the block size


def _miss(draft: StartBuilder, hit: Hit, phase: Phase, bucket: Bucket, shape: Bucket | None = None) -> None:
    size, query, blocks = bucket
    key = hash((phase == "prompt", size, max(query, _SHORTEST_QUERY), blocks))
    if key in draft.miss_keys or len(draft.miss_keys) >= MOST_COUNTED:
        return
    draft.miss_keys.add(key)
    if len(draft.misses) < MOST_LISTED:
        draft.misses.append(Unwarmed(phase=phase, bucket=bucket, shape=shape, line=hit.quote()))
        return
    # The fix must still reach the largest value of each dimension.
    for position, value in enumerate(bucket):
        largest = draft.largest_misses.get((phase, position))
        if largest is None or value > largest.bucket[position]:
            draft.largest_misses[phase, position] = Unwarmed(phase=phase, bucket=bucket, shape=shape)


def _under_traffic(draft: StartBuilder, hit: Hit) -> None:
    """An excerpt that begins under traffic is of an engine that has started."""
    if draft.stage == Stage.NONE:
        draft.advance(Stage.READY, hit.process, hit.time)


@rule("Configuration: (", rf"([^,\n]{{1,60}})((?:, ?{INT}){{2,3}})(?:, ?[A-Za-z]{{1,5}})?\) was not warmed")
def not_warmed(draft: StartBuilder, hit: Hit) -> None:
    _under_traffic(draft, hit)
    phase: Phase = "decode" if "decode" in hit[1].lower() else "prompt"
    size, query, blocks = bucket = triple(phase, integers(hit[2]))
    # A prompt's bucket counts the context of one sequence, and this line that of the whole batch.
    if phase == "prompt" and size > 1 and blocks % size == 0:
        prepared = hash((True, size, max(query, _SHORTEST_QUERY), blocks // size))
        if prepared in draft.miss_keys:
            return
    _miss(draft, hit, phase, bucket)


@rule(
    ("Prompt bucket for", "Decode bucket for"), rf" {_SHAPE} was not prepared\. Adding new bucket: {_SHAPE}"
)
def not_prepared(draft: StartBuilder, hit: Hit) -> None:
    phase: Phase = "prompt" if hit.anchor.startswith("Prompt") else "decode"
    draft.clues.add("triples")
    _miss(draft, hit, phase, triple(phase, integers(hit[2])), triple(phase, integers(hit[1])))


@rule("is preempted by", rf"(?:[^\n=]{{1,300}}total_num_cumulative_preemption=({INT})\s)?")
def preempted(draft: StartBuilder, hit: Hit) -> None:
    _under_traffic(draft, hit)
    draft.most("preemptions", int(hit[1]) if hit[1] else draft.facts.get("preemptions", 0) + 1)
    draft.cite("preempted", hit)


@rule("Preemptions: ", rf"({INT}),")
def preempted_lately(draft: StartBuilder, hit: Hit) -> None:
    """V1 counts those since its last statistics line."""
    if int(hit[1]):
        draft.facts["preemptions"] = draft.facts.get("preemptions", 0) + int(hit[1])
        draft.cite("preempted", hit)


@rule("GPU KV cache usage: ", rf"({NUMBER})%")
def cache_usage(draft: StartBuilder, hit: Hit) -> None:
    draft.most("peak_kv_usage", float(hit[1]) / 100)


RULES = (not_warmed, not_prepared, preempted, preempted_lately, cache_usage)
