"""Telling a new engine start from another rank of the same one, or from a repeated line."""

from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.prefix import seconds_between

_SETUP_LAG = 5  # seconds by which ranks differ before warm-up
_WARMUP_LAG = 60  # and during it
_LONGEST_PAUSE = 600  # between two lines of one start, as while a large graph compiles


def begins_new_start(builder: StartBuilder, stage: Stage, process: str, time: float | None) -> bool:
    """Whether a line of this stage cannot belong to the start so far."""
    if stage == Stage.READY:
        return False
    gap = seconds_between(builder.last_time, time)
    concurrent = gap is not None and abs(gap) <= (_SETUP_LAG if stage < Stage.WARMUP else _WARMUP_LAG)
    fault = builder.fault
    failed = builder.dead or (fault is not None and (fault.kind != "other" or bool(builder.frame)))
    if stage <= Stage.BANNER:
        return failed or _relaunched(builder, stage, process, concurrent)
    if failed and stage < Stage.WARMUP and not concurrent:
        return True
    own = builder.reached.get(process, Stage.NONE)
    if stage < own or stage == own == Stage.FINISHED:
        return _went_back(builder, own, concurrent, gap)
    if stage >= builder.stage or builder.stage < Stage.WARMUP:
        return False
    # A process that lags behind the others is a slow rank, unless it comes too late for that.
    if gap is None:
        return builder.stage == Stage.READY and stage < Stage.WARMUP and not process
    too_late = builder.stage == Stage.READY or (stage < Stage.WARMUP and not own)
    return too_late and gap > 0 and not concurrent


def _relaunched(builder: StartBuilder, stage: Stage, process: str, concurrent: bool) -> bool:
    if builder.stage < Stage.BANNER:
        return False
    # Data-parallel engines and Slurm tasks each print a banner.
    sibling = process not in builder.reached and concurrent and builder.stage <= Stage.LOAD
    return not (sibling and stage == Stage.BANNER)


def _went_back(builder: StartBuilder, own: Stage, concurrent: bool, gap: float | None) -> bool:
    if own == Stage.READY:
        return True
    # With nothing to warm, the plugin enters warm-up twice and prints its buckets each time.
    if concurrent or (builder.facts.get("warmup_skipped") and builder.stage < Stage.READY):
        return False
    if "banner" in builder.lines and builder.stage < Stage.READY and 0 <= (gap or 0) <= _LONGEST_PAUSE:
        return False  # a log that has this start's banner would have the next one's too
    if gap is None and own < Stage.FINISHED:
        # Bare lines of ranks that print no label interleave around the first bucket.
        return any(passes.current and passes.current.last > 1 for passes in builder.passes.values())
    return True
