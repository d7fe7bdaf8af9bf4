"""A config's gain over the baseline: from starts if it has any, else predicted with its sampling error."""

import math
from collections.abc import Iterator
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.outcome import Gain
from autotune.core.spec import Spec
from autotune.core.traffic import Workload
from autotune.engine.variables import skips_warmup, with_warmup
from autotune.search.picks.evaluator import Evaluator
from autotune.search.screening.histogram import split
from autotune.search.trials.significance import predicted_gain, sampling_margin
from autotune.workload.mix import alone
from autotune.workload.select import sample
from autotune.workload.stream import FEWEST_REQUESTS, steady_stream, stretches

_STRETCHES = 5  # more would be too short to fill the batch
_MOST_IN_STRETCH, _MOST_IN_PART = 1000, 5000  # requests, so that a range costs less than one whole replay


def thin_evidence(spec: Spec, stream: Workload) -> Iterator[Message]:
    """How the replayed traffic differs from the trace, and whether the trace is too short to rely on."""
    trace = spec.workload
    if trace.batch_size:
        return
    counts = {part.name: part.requests for part in trace.parts}
    for name, count in (counts or {trace.name: trace.requests_counted or trace.requests}).items():
        if count < FEWEST_REQUESTS:
            text = (
                f"Little to go on: {name} has {plural(count, 'request')}. Later traffic may differ, and a "
                f"predicted gain's range allows only for chance. Give {FEWEST_REQUESTS:,} requests or more."
            )
            yield Message("workload_short", text, name=name, requests=count)
    if len(stream) > trace.requests:
        text = f"Figures are for {len(stream):,} requests like the workload's, which keep the batch filled."
        yield Message("workload_extended", text, requests=len(stream))
    yield from (note for note in stream.notes if note not in trace.notes)


class Gains:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.spec, self.predictor = evaluator, evaluator.spec, evaluator.predictor
        self._stretches: dict[Workload, list[Workload]] = {}
        self._baseline_speeds: dict[Workload, float] = {}

    def of(self, candidate: Candidate) -> Gain:
        evaluator, spec = self.evaluator, self.spec
        seen = evaluator.history.result(candidate) if spec.times_throughput else None
        if candidate == spec.baseline:
            return Gain(value=0, low=0, high=0, source=seen.source if seen else "predicted")
        whole, workload = self._predicted(candidate), self.predictor.workload
        unstalled = (
            self._on(candidate, workload) if whole is not None and skips_warmup(spec.baseline) else None
        )
        if seen:
            return (evaluator.history.gain(candidate) or Gain(source=seen.source)).but(unstalled=unstalled)
        if whole is None:
            return Gain()
        held_out = self._on(candidate, self._held_out)
        if unstalled is not None:  # these stalls come with every start, so the whole range has them
            held_out = (1 + held_out) * (1 + whole) / (1 + unstalled) - 1
        return predicted_gain(whole, held_out, self._sampling_error(candidate, workload)).but(
            unstalled=unstalled
        )

    def by_workload(self, candidate: Candidate) -> dict[str, Gain]:
        """On each workload of a mix alone, once nothing compiles."""
        if candidate == self.spec.baseline or self._predicted(candidate) is None:
            return {}
        values = {name: self._on(candidate, part) for name, part in self._parts.items()}
        return {
            name: predicted_gain(value, value, self._sampling_error(candidate, self._parts[name]))
            for name, value in values.items()
        }

    @cached_property
    def _held_out(self) -> Workload:
        return split(self.predictor.workload)[1]

    @cached_property
    def _parts(self) -> dict[str, Workload]:
        settings, seed = self.spec.baseline.settings, self.spec.seed
        limits = settings.max_num_seqs, settings.max_model_len
        return {
            name: steady_stream(sample(part, _MOST_IN_PART, seed), *limits, seed)
            for name, part in alone(self.predictor.workload).items()
        }

    def _predicted(self, candidate: Candidate) -> float | None:
        own, base = (
            self.evaluator.evaluate(each).predicted.output_tokens_per_second
            for each in (candidate, self.spec.baseline)
        )
        return own / base - 1 if own and base and not self.spec.unmodelled else None

    def _sampling_error(self, candidate: Candidate, workload: Workload) -> float:
        if workload.batch_size:
            return 0.0
        if workload not in self._stretches:
            parts = stretches(workload, _STRETCHES)
            self._stretches[workload] = [sample(part, _MOST_IN_STRETCH, self.spec.seed) for part in parts]
        margin = sampling_margin([self._on(candidate, part) for part in self._stretches[workload]])
        # Lengths that were drawn from histograms are only as sure as the requests that those counted.
        return margin * math.sqrt(max(1.0, len(workload) / (workload.counted or math.inf)))

    def _on(self, candidate: Candidate, workload: Workload) -> float:
        if workload not in self._baseline_speeds:
            self._baseline_speeds[workload] = self._speed(with_warmup(self.spec.baseline), workload)
        return self._speed(candidate, workload) / self._baseline_speeds[workload] - 1

    def _speed(self, candidate: Candidate, workload: Workload) -> float:
        """Without compile stalls, whose weight depends on how long the trace happens to be."""
        replay = self.predictor.replay(candidate, workload=workload)
        return replay.output_tokens / max(replay.seconds - replay.stall_seconds, replay.busy_seconds)
