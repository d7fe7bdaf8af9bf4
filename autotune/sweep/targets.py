"""What latency targets change in a study's outcome: each config's rate, its gain, and what starts showed."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.capacity import Targets
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary, Gain
from autotune.core.result import Interval, LoadPoint, Result, Source
from autotune.search.picks.evaluator import Evaluator
from autotune.search.rate.sustained import SustainedRates
from autotune.search.rate.trials import rate_point, rate_trial_load
from autotune.search.screening.histogram import split
from autotune.search.trials.significance import predicted_gain, sampling_margin
from autotune.workload.stream import stretches

_RATE = "requests_per_second"
_STRETCHES = 5  # of the trace, whose gains show the sampling error
_OTHER_VERDICTS = ("targets_confirmed", "targets_as_predicted", "targets_unconfirmed", "targets_impossible")
_SAME_RATE = 1.1
_AS_PREDICTED = 1.05  # of a latency: two starts differ by about this much


class RateSummarizer:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.spec = evaluator, evaluator.spec
        self._gains: dict[str, Gain] = {}

    @property
    def rates(self) -> SustainedRates:
        return self.evaluator.rates

    def at_rate(self, config: ConfigSummary) -> ConfigSummary:
        """Its gain and latencies become those at the rate that it sustains."""
        if not (self.spec.has_targets and config.result.ok):
            return config
        candidate, search = config.candidate, self.rates.search(config.candidate)
        if not (search and (rate := self.rates.rate(candidate))):
            text = f"It cannot keep {self.spec.targets} at any rate (predicted)."
            return config.but(gain=Gain(), remarks=(Message("targets_impossible", text), *config.remarks))
        low, high = self.rates.rate_range(candidate, self.spec.targets, rate)
        span, expected, seen = (
            Interval(low=low or 0.0, high=high),
            search.point(rate),
            self._seen(candidate, rate),
        )
        remarks = [self._confirmation(candidate, seen, rate)] if seen else []
        if config.gain and config.gain.source == "measured" and candidate != self.spec.baseline:
            remarks += _full_queue(config.gain)
        return config.but(
            result=_with_rate(config.result, rate, span, seen or expected),
            predicted=config.predicted and _with_rate(config.predicted, rate, span, expected),
            gain=self._gain(candidate, rate),
            remarks=(*remarks, *config.remarks),
        )

    def _gain(self, candidate: Candidate, rate: float) -> Gain:
        if candidate == self.spec.baseline:
            return Gain(value=0, low=0, high=0)
        if not (usual := self.rates.rate(self.spec.baseline)):
            return Gain()
        if candidate.id not in self._gains:
            held_out, *others = (
                part.score(candidate) / part.score(self.spec.baseline) - 1 for part in self._parts
            )
            self._gains[candidate.id] = predicted_gain(rate / usual - 1, held_out, sampling_margin(others))
        return self._gains[candidate.id]

    @cached_property
    def _parts(self) -> list[SustainedRates]:
        """The requests that placed no bucket, then equal stretches of the trace."""
        workload = self.rates.mixed
        parts = [] if workload.batch_size else stretches(workload, _STRETCHES)
        return [self.rates.on(part) for part in (split(workload)[1], *parts)]

    def _seen(self, candidate: Candidate, rate: float) -> LoadPoint | None:
        """Each start is sent the rate that was predicted before it, so the nearest counts."""
        points = filter(
            None, (rate_point(trial.result) for trial in self.evaluator.history.passed(candidate))
        )
        return min(reversed(list(points)), key=lambda each: abs((each.load.value or 0) - rate), default=None)

    def _confirmation(self, candidate: Candidate, seen: LoadPoint, sustained: float) -> Message:
        rate, targets = seen.load.value or 0.0, self.spec.targets
        expected = self.evaluator.predictor.load_point(candidate, rate_trial_load(self.rates, rate))
        shown, foreseen = _latencies(seen, targets), _latencies(expected, targets)
        kept = _within(shown, targets)
        # Keeping them at a far lower rate, or missing them at a far higher one, says nothing of this rate.
        if (sustained / rate if kept else rate / sustained) > _SAME_RATE:
            code = "targets_unconfirmed"
            verdict = f"but it is now predicted to sustain {sustained:.3g}. More --trials would confirm that"
        elif kept:
            code, verdict = "targets_confirmed", "which keeps the targets"
        elif _within(shown, _looser(targets, foreseen)):
            code = "targets_as_predicted"
            verdict = f"past the targets, but as predicted for so few requests ({foreseen}); a longer"
            verdict += " --load-duration would tell"
        else:
            code, verdict = (
                "targets_missed",
                f"which misses the targets (predicted: {foreseen}). Plan for less",
            )
        text = (
            f"At {rate:g} requests/s, {seen.requests:,} requests showed {shown} ({seen.source}), {verdict}."
        )
        return Message(code, text, rate=rate, **dict(shown))


def target_notes(baseline: ConfigSummary, picks: Sequence[ConfigSummary]) -> Iterator[Message]:
    """What starts showed at the rate: always for the baseline and the first pick, else only a miss."""
    said: list[Candidate] = []
    for rank, config in enumerate((baseline, *picks)):
        for remark in config.remarks if config.candidate not in said else ():
            if remark.code == "targets_missed" or (rank < 2 and remark.code in _OTHER_VERDICTS):
                yield Message(remark.code, f"{config.name}: {remark}", config=config.name, **remark.fields)
        said.append(config.candidate)


def _with_rate(result: Result, rate: float, span: Interval, point: LoadPoint) -> Result:
    sources: dict[str, Source] = {_RATE: "predicted", "ttft_ms": point.source, "tpot_ms": point.source}
    kept = {name: each for name, each in result.intervals.items() if name.split(".")[0] not in sources}
    return result.but(
        requests_per_second=rate,
        ttft_ms=point.ttft_ms,
        tpot_ms=point.tpot_ms,
        loads=result.loads if point in result.loads else (*result.loads, point),
        sources={name: each for name, each in (result.sources | sources).items() if each != result.source},
        intervals=kept | {_RATE: span},
    )


def _full_queue(gain: Gain) -> Iterator[Message]:
    if gain.value is not None:
        words = f"{gain.value:+.1%}" if gain.difference in ("gain", "loss") else "not shown to differ"
        text = f"With a full queue, its throughput against the baseline's is {words} (measured)."
        yield Message("full_queue_gain", text, gain=gain.value, difference=gain.difference)


def _latencies(point: LoadPoint, targets: Targets) -> Targets:
    """Those that have a target."""
    pairs = zip(targets, (point.ttft_ms, point.tpot_ms), strict=True)
    return Targets(**{name: round(spread.p99, 1) for (name, limit), spread in pairs if limit and spread})


def _within(latencies: Targets, limits: Targets) -> bool:
    return all(value <= getattr(limits, name) for name, value in latencies if value)


def _looser(targets: Targets, foreseen: Targets) -> Targets:
    pairs = zip(targets, dict(foreseen).values(), strict=True)
    return Targets(**{name: limit and max(limit, _AS_PREDICTED * (own or 0)) for (name, limit), own in pairs})
