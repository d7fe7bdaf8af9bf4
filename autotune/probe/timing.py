"""The order of a probe: a rough pass over everything first, so that it is of use wherever it is stopped."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.step_times import MOST_SHAPES, StepTimes, TimedShape
from autotune.engine.bucketing.plan import BucketPlan
from autotune.measure.benchmarks.stress import longest_request
from autotune.predict.predictor import Predictor
from autotune.probe import decodes
from autotune.probe.decodes import SHORT_PROMPT, Shape
from autotune.probe.prompts import PromptProbe, prompt_probes
from autotune.probe.samples import Samples
from autotune.probe.target import ProbedServer, SequencesEnded, Token

_ROUGH_NOISE, _ROUGH_SAMPLES = 0.02, 3
_SPAN_TOKENS, _SPAN_SECONDS = 2, 0.05  # the least of one decode sample: a single gap is as much the network's
_LEAST_SPANS, _MOST_SPANS = 4, 10
_SETTLING_TOKENS = 3  # after a prompt: the scheduler runs a step ahead, and a new shape may compile
_STALL_SAMPLES = 9
_MOST_OUTPUT = 4096  # bounds the load if a proxy does not pass on that a connection has closed
_SOONER = 1.15  # past any noise
_CLEAR_STAIR = 1.25  # between two buckets' times, for a prompt between them to tell which it ran in


class BucketTimer:
    """`times` holds all that is known so far, also after `run` was cancelled or failed."""

    def __init__(self, predictor: Predictor, plan: BucketPlan, target: ProbedServer) -> None:
        self.plan, self._target = plan, target
        self._prices = predictor.with_calibration(None).prices(plan.candidate)
        self.fresh, self.resumed = prompt_probes(predictor, plan)
        self.times_decodes = not plan.layout.pooling and decodes.knows_decode_blocks(plan)
        self.finished = False  # it had no more to learn
        self.unpadded_prompt: int | None = None  # a length that ran sooner than its bucket does
        self._prompts: defaultdict[int, Samples] = defaultdict(Samples)
        self._decodes: defaultdict[Shape, Samples] = defaultdict(Samples)
        self._shared: float | None = None
        self._deadline, self._on_cpu = math.inf, plan.candidate.settings.device == "cpu"

    async def run(self, seconds: float) -> None:
        """Each part may take a share of the time that is left. The caller cuts off the last request."""
        self._deadline = self._target.now() + seconds
        filling = decodes.filling_prompt(self.plan)
        await self._time_prompts(self.fresh, self._share(0.35 if self.times_decodes else 0.8))
        await self._ramp(min(SHORT_PROMPT, filling), self._share(0.35))
        await self._time_shared_part()
        await self._check_padding()
        await self._ramp(filling // 6, self._share(0.25))
        await self._time_prompts(self.resumed, self._share(0.2))
        await self._repeat(self.fresh, self._share(0.15))
        await self._ramp(filling, self._share(0.9))
        await self._time_prompts([*self.fresh, *self.resumed], self._share(0.5))
        await self._repeat(self.fresh, self._share(0.3))
        for prompt in (min(SHORT_PROMPT, filling), filling // 16, filling // 3):
            await self._ramp(prompt, self._share(0.5))
        await self._repeat([*self.fresh, *self.resumed], self._deadline)
        reached = all(self._prompts[probe.tokens].taken for probe in (*self.fresh, *self.resumed))
        self.finished = reached and self._target.now() < self._deadline

    @property
    def times(self) -> StepTimes:
        shapes = sorted(self._timed_shapes(), key=lambda each: (each.phase != "prompt", each.shape))
        source: Literal["cpu", "measured"] = "cpu" if self._on_cpu else "measured"
        return StepTimes(source=source, shapes=tuple(shapes[:MOST_SHAPES]), shared_seconds=self._shared)

    def _share(self, share: float) -> float:
        now = self._target.now()
        return now + share * (self._deadline - now)

    async def _time_prompts(self, probes: Sequence[PromptProbe], until: float) -> None:
        for probe in probes:
            if self._target.now() < until and self._has_time_for(probe.tokens):
                for tokens in filter(None, (probe.before, probe.tokens)):
                    await self._time_length(tokens)

    def _has_time_for(self, tokens: int) -> bool:
        """Judged by the longest prompt so far. One that cannot end would take the time of all the others."""
        longest = max((length for length, samples in self._prompts.items() if samples.usable), default=tokens)
        left = self._deadline - self._target.now()
        return tokens <= longest or _ROUGH_SAMPLES * self._prompts[longest].seconds * tokens / longest < left

    async def _time_length(self, tokens: int) -> Samples:
        samples = self._prompts[tokens]
        while not samples.is_known(2, _ROUGH_NOISE) and len(samples.kept) < _ROUGH_SAMPLES:
            samples.taken.append(await self._target.time_prompt(tokens))
        return samples

    async def _repeat(self, probes: Sequence[PromptProbe], until: float) -> None:
        """In turns, so that a slow spell of the host does not fall on one bucket."""
        lengths = dict.fromkeys(
            tokens
            for probe in probes
            if self._has_time_for(probe.tokens)
            for tokens in (probe.before, probe.tokens)
            if tokens
        )
        while unsure := [tokens for tokens in lengths if not self._prompts[tokens].is_known(4)]:
            for tokens in unsure:
                if self._target.now() >= until:
                    return
                self._prompts[tokens].taken.append(await self._target.time_prompt(tokens))

    async def _ramp(self, prompt: int, until: float) -> None:
        """Sequences join and none leaves, so the cache is filled once for all the shapes on the way."""
        plan, target = self.plan, self._target
        if not self.times_decodes or not prompt:
            return
        with suppress(SequencesEnded):
            while target.now() < until and (
                count := decodes.sequences_to_add(plan, target.lengths(), prompt, self._decodes)
            ):
                await target.start([prompt] * count, self._output_after(prompt))
                await self._time_decodes()
        await target.release()

    def _output_after(self, prompt: int) -> int:
        return min(longest_request(self.plan) - prompt, _MOST_OUTPUT)

    async def _time_decodes(self) -> None:
        target, marks = self._target, [await self._wait_for(_SETTLING_TOKENS)]
        here, batches = Samples(), [np.array(target.lengths())]
        try:
            while len(here.taken) < _MOST_SPANS and not here.is_known(_LEAST_SPANS):
                marks.append(await self._span_from(marks[-1]))
                batches.append(np.array(target.lengths()))
                here.taken.append(_gap(*marks[-2:]))
        finally:
            shapes = decodes.padded_decodes(self.plan, batches)
            for seconds, (before, after) in zip(here.taken, pairwise(shapes), strict=True):
                if before and before == after:
                    self._decodes[before].taken.append(seconds)

    async def _wait_for(self, tokens: int) -> Token:
        first = mark = await self._target.next_token()
        while mark.written < first.written + tokens - 1:
            mark = await self._target.next_token()
        return mark

    async def _span_from(self, start: Token) -> Token:
        mark = await self._wait_for(_SPAN_TOKENS)
        while mark.seconds < start.seconds + _SPAN_SECONDS:
            mark = await self._target.next_token()
        return mark

    async def _time_shared_part(self) -> None:
        """A prompt alone pays for a whole step. Beside a decode, it holds that up by its forward only."""
        plan, target = self.plan, self._target
        if not (self.times_decodes and self.fresh and plan.candidate.settings.max_num_seqs > 1):
            return
        tokens, prompt = self.fresh[0].tokens, min(SHORT_PROMPT, decodes.filling_prompt(plan))
        alone, stalls = await self._time_length(tokens), []
        with suppress(SequencesEnded):
            await target.start([prompt], self._output_after(prompt))
            mark = await self._wait_for(_SETTLING_TOKENS)
            for _ in range(_STALL_SAMPLES):
                before = await self._span_from(mark)
                await target.time_prompt(tokens)
                gap, mark = _gap(mark, before), await self._wait_for(_SETTLING_TOKENS)
                stalls.append(mark.seconds - before.seconds - gap * (mark.written - before.written))
        await target.release()
        if len(stalls) > 2:
            self._shared = max(0.0, alone.seconds - statistics.median(stalls))

    async def _check_padding(self) -> None:
        """A server does not tell its buckets. If they are as stated, all of one bucket takes equally long."""
        known = sorted(probe.tokens for probe in self.fresh if self._prompts[probe.tokens].usable)
        listed = set(pairwise(sorted(probe.tokens for probe in self.fresh)))
        steps = [pair for pair in pairwise(known) if pair in listed]
        if not steps or self._on_cpu:
            return
        lower, upper = max(
            steps, key=lambda pair: self._prompts[pair[1]].seconds - self._prompts[pair[0]].seconds
        )
        low, high = self._prompts[lower].seconds, self._prompts[upper].seconds
        if high > _CLEAR_STAIR * low and (await self._time_length(lower + 1)).seconds < high / _SOONER:
            self.unpadded_prompt = lower + 1

    def _timed_shapes(self) -> Iterator[TimedShape]:
        # A difference lacks the time to hand a request over, which the shared part is known to hold.
        handover = max(0.0, (self._shared or 0.0) - self._prices.law.step)
        for probe in (*self.fresh, *self.resumed):
            whole, before = self._prompts[probe.tokens], self._prompts[probe.before] if probe.before else None
            if whole.usable and (before is None or before.usable):
                seconds = whole.seconds - (before.seconds - handover if before else 0.0)
                error = math.hypot(whole.error, before.error if before else 0.0)
                if seconds > (2 * error if before else 0):
                    timed = self._timed("prompt", probe.shape, seconds, error, len(whole.kept))
                    yield timed if before else timed.but(compile_seconds=whole.stall)
        for shape, samples in self._decodes.items():
            if samples.usable:
                yield self._timed("decode", shape, samples.seconds, samples.error, len(samples.kept))

    def _timed(self, phase: Phase, shape: Shape, seconds: float, error: float, samples: int) -> TimedShape:
        predicted = self._prices.law.step + float(self._prices.forward_seconds(phase, np.array([shape]))[0])
        return TimedShape(
            phase=phase,
            shape=shape,
            seconds=seconds,
            noise=error / seconds,
            samples=samples,
            predicted_seconds=predicted,
        )


def _gap(earlier: Token, later: Token) -> float:
    return (later.seconds - earlier.seconds) / (later.written - earlier.written)
