"""What a config's buckets are good for on this workload, and the limits that its preset must state."""

from collections.abc import Iterator

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Candidate
from autotune.core.messages.message import Message
from autotune.core.traffic import Traffic
from autotune.core.units import format_gib
from autotune.engine.bucketing.lookup import triples
from autotune.engine.bucketing.plan import BucketPlan, as_buckets, distinct
from autotune.engine.coverage.reach import reachable
from autotune.engine.memory import BLOCKS_OVERRIDE, blocks_override
from autotune.engine.variables import GRAPH_RESERVE, graph_reserve_share, is_lazy, skips_warmup
from autotune.predict.predictor import Predictor
from autotune.search.picks.evaluator import Evaluation
from autotune.search.picks.light_load import LightLoads
from autotune.search.picks.rules import SLOWEST
from autotune.search.screening.histogram import phase_shapes
from autotune.search.screening.screen import SMALLEST_RESERVE_CUT, needed_reserve

_NOTABLE_GIB = 0.25  # about 16 KV blocks of an 8B model: less is not worth a remark


def idle_buckets(predictor: Predictor, plan: BucketPlan, traffic: Traffic) -> Iterator[Message]:
    """Warm-up and memory that this workload gets nothing for."""
    graphs = predictor.graphs(plan)
    for phase in PHASES:
        used = set(as_buckets(plan.pad(phase, phase_shapes(traffic, phase).shapes)[0]))
        listed, captured = as_buckets(plan.buckets(phase)), as_buckets(graphs[phase])
        gib = predictor.prices(plan.candidate).graph_memory_gib(phase, graphs[phase]) if captured else 0.0
        if is_lazy(plan.candidate) and gib >= _NOTABLE_GIB and used.isdisjoint(captured):
            yield Message(
                "idle_graphs",
                f"Its {phase} graphs buy no throughput on this workload: no step runs at any of the "
                f"{len(captured)} that are captured, which hold {format_gib(gib)} (predicted).",
                phase=phase,
                gib=gib,
            )
        elif 2 * (hit := len(used.intersection(listed))) < len(listed) and len(listed) > 1:
            text = f"At this load the workload uses {hit} of its {len(listed)} {phase} buckets (predicted)."
            yield Message("idle_buckets", text, phase=phase, used=hit, listed=len(listed))


def slower_at_light_load(light: LightLoads, candidate: Candidate) -> Iterator[Message]:
    ratio, load = max(light.ratios(candidate))
    if ratio > SLOWEST:
        text = f"At {load} a token takes {ratio - 1:.0%} longer than under the baseline (predicted)."
        yield Message("slower_at_light_load", text, ratio=ratio)


def unwarmed_prompts(plan: BucketPlan) -> list[Bucket]:
    """Where a covering list still has gaps: at the end of the model length, or anywhere for pooling."""
    if not plan.release.v1 or skips_warmup(plan.candidate):
        return []
    inputs = plan.inputs
    queries = np.arange(1, min(inputs.max_num_batched_tokens, inputs.max_model_len) + 1)
    room = (inputs.max_model_len - queries) // inputs.block_size * (not plan.layout.pooling)
    shapes = np.concatenate([triples(1, queries, room + more) for more in (0, 1)])
    run, warmed = plan.pad("prompt", shapes[reachable(plan, "prompt", shapes)])
    return as_buckets(distinct(run[~warmed]))


def predicted_cache_size(
    predictor: Predictor, baseline: Candidate, candidate: Candidate
) -> Iterator[Message]:
    """Where the search has fixed the cache at a size that nothing has shown."""
    blocks = blocks_override(candidate.settings)
    seen = candidate.settings.kv_blocks or predictor.is_calibrated(candidate, "cache")
    if blocks and blocks != blocks_override(baseline.settings) and not seen:
        text = (
            f"It fixes the KV cache at {blocks:,} blocks, which is a prediction. If your server's log shows "
            'a "Usable num_blocks" that differs by over 2%, sweep again with --from-log before you deploy it.'
        )
        yield Message("cache_size_predicted", text, kv_blocks=blocks)


def limits(predictor: Predictor, plan: BucketPlan, evaluation: Evaluation) -> Iterator[Message]:
    top, cache, inputs = plan.top_decode_blocks, plan.inputs.cache_blocks, plan.inputs
    cut_short = 0 < top < inputs.max_num_seqs * inputs.blocks_per_seq
    if plan.contiguous_pa and plan.strategy == "file":
        text = f"Under contiguous PA this list holds for a cache of exactly {cache:,} blocks."
        fixed = f" So keep {BLOCKS_OVERRIDE} with it." * bool(blocks_override(plan.candidate.settings))
        yield Message("exact_cache_size", text + fixed, kv_blocks=cache)
    elif cut_short and not plan.contiguous_pa and not plan.release.decode_in_tokens:
        shared = " With prefix caching a shared block counts once per request." if plan.prefix_caching else ""
        text = f"Decode is warmed up to {top:,} blocks, for a cache of {cache:,}; more would compile.{shared}"
        yield Message("decode_block_limit", text, top_blocks=top, kv_blocks=cache)
    for found in evaluation.predicted.findings:
        if found.kind.unavoidable:
            text = " ".join((found.message, *(f"For example, {line}." for line in found.evidence[:1])))
            yield Message("uncoverable", text, finding=found.code)
    if shapes := unwarmed_prompts(plan):
        listed = ", ".join(map(str, shapes))
        text = f"Each of these prompt shapes compiles once, if a request reaches it: {listed}."
        yield Message("unwarmed_prompts", text, shapes=len(shapes))
    if (misses := evaluation.predicted.unwarmed_shapes) and not evaluation.unsafe:
        text = f"This release cannot warm {misses} of this workload's shapes (predicted)."
        yield Message("unwarmable_shapes", text, shapes=misses)
    present, needed = graph_reserve_share(plan.candidate), needed_reserve(predictor, plan.candidate)
    if needed < present - SMALLEST_RESERVE_CUT:
        yield Message(
            "spare_graph_reserve",
            f"{GRAPH_RESERVE} is {present:g}, and {needed:g} would hold the graphs and the compile peak "
            "(predicted). A measured sweep lowers it, after a stress run, if the KV cache limits throughput.",
            present=present,
            needed=needed,
        )
