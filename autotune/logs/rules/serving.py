"""What happens under traffic: shapes that were not warmed, and a full KV cache."""

from autotune.core.candidate import Bucket, Phase
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.buckets import triple
from autotune.logs.rules.rule import INT, NUMBER, integers, rule
from autotune.logs.start import Unwarmed

MOST_COUNTED = 100_000  # distinct unwarmed shapes of one start
MOST_LISTED = 200  # with their log lines; of the rest only the largest are kept
_SHAPE = rf"\(({INT}(?:, ?{INT}){{1,2}})\)"
_SHORTEST_QUERY = 128  # fork-1.22 runs a shorter fallback bucket at the block size


def _miss(builder: StartBuilder, hit: Hit, phase: Phase, bucket: Bucket, shape: Bucket | None = None) -> None:
    size, query, blocks = bucket
    key = hash((phase == "prompt", size, max(query, _SHORTEST_QUERY), blocks))
    if key in builder.miss_keys or len(builder.miss_keys) >= MOST_COUNTED:
        return
    builder.miss_keys.add(key)
    if len(builder.misses) < MOST_LISTED:
        builder.misses.append(Unwarmed(phase=phase, bucket=bucket, shape=shape, line=hit.quote()))
        return
    # The fix must still reach the largest value of each dimension.
    for position, value in enumerate(bucket):
        largest = builder.largest_misses.get((phase, position))
        if largest is None or value > largest.bucket[position]:
            builder.largest_misses[phase, position] = Unwarmed(phase=phase, bucket=bucket, shape=shape)


def _under_traffic(builder: StartBuilder, hit: Hit) -> None:
    """An excerpt that begins under traffic is of an engine that has started."""
    if builder.stage == Stage.NONE:
        builder.advance(Stage.READY, hit.process, hit.time)


@rule("Configuration: (", rf"([^,\n]{{1,60}})((?:, ?{INT}){{2,3}})(?:, ?[A-Za-z]{{1,5}})?\) was not warmed")
def not_warmed(builder: StartBuilder, hit: Hit) -> None:
    _under_traffic(builder, hit)
    phase: Phase = "decode" if "decode" in hit[1].lower() else "prompt"
    size, query, blocks = bucket = triple(phase, integers(hit[2]))
    # A prompt's bucket counts the context of one sequence, and this line that of the whole batch.
    if phase == "prompt" and size > 1 and blocks % size == 0:
        prepared = hash((True, size, max(query, _SHORTEST_QUERY), blocks // size))
        if prepared in builder.miss_keys:
            return
    _miss(builder, hit, phase, bucket)


@rule(
    ("Prompt bucket for", "Decode bucket for"), rf" {_SHAPE} was not prepared\. Adding new bucket: {_SHAPE}"
)
def not_prepared(builder: StartBuilder, hit: Hit) -> None:
    phase: Phase = "prompt" if hit.anchor.startswith("Prompt") else "decode"
    builder.clues.add("triples")
    _miss(builder, hit, phase, triple(phase, integers(hit[2])), triple(phase, integers(hit[1])))


@rule("is preempted by", rf"(?:[^\n=]{{1,300}}total_num_cumulative_preemption=({INT})\s)?")
def preempted(builder: StartBuilder, hit: Hit) -> None:
    _under_traffic(builder, hit)
    builder.most("preemptions", int(hit[1]) if hit[1] else builder.facts.get("preemptions", 0) + 1)
    builder.cite("preempted", hit)


@rule("Preemptions: ", rf"({INT}),")
def preempted_lately(builder: StartBuilder, hit: Hit) -> None:
    """V1 counts those since its last statistics line."""
    if int(hit[1]):
        builder.facts["preemptions"] = builder.facts.get("preemptions", 0) + int(hit[1])
        builder.cite("preempted", hit)


@rule("GPU KV cache usage: ", rf"({NUMBER})%")
def cache_usage(builder: StartBuilder, hit: Hit) -> None:
    builder.most("peak_kv_usage", float(hit[1]) / 100)
