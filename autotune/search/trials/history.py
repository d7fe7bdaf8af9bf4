"""What a study's engine starts say, config by config."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from autotune.core.candidate import Candidate
from autotune.core.outcome import Gain, Trial
from autotune.core.result import Result
from autotune.search.trials.significance import Noise, measured_gain, pooled_noise

HOST_FAULTS = ("device_unavailable", "cpu_fallback", "not_applied")  # they say nothing of the config
PASSING_FAULTS = ("crash", "hang")  # once can be bad luck
_AVERAGED = ("output_tokens_per_second", "warmup_seconds", "startup_seconds", "warm_restart_seconds")


class TrialHistory:
    def __init__(self, trials: Sequence[Trial] = ()) -> None:
        self.trials = tuple(trials)
        self.candidates: dict[str, Candidate] = {}
        self._by_id: dict[str, list[Trial]] = {}
        for trial in self.trials:
            if trial.result.status not in HOST_FAULTS:
                identity = trial.candidate.id
                self.candidates[identity] = trial.candidate
                self._by_id.setdefault(identity, []).append(trial)

    def of(self, candidate: Candidate) -> list[Trial]:
        return self._by_id.get(candidate.id, []) if self._by_id else []

    def passed(self, candidate: Candidate) -> list[Trial]:
        return [trial for trial in self.of(candidate) if trial.result.ok]

    def failure(self, candidate: Candidate) -> Trial | None:
        """The start that rules it out."""
        failed = [trial for trial in self.of(candidate) if not trial.result.ok]
        if len(failed) == 1 and failed[0].result.status in PASSING_FAULTS and self.passed(candidate):
            return None
        return failed[-1] if failed else None

    def alone(self, candidate: Candidate) -> list[Trial]:
        """Compiling competes for the host's CPUs, so only these starts are timed fairly."""
        return [trial for trial in self.passed(candidate) if not trial.shared_host]

    def repeats(self, candidate: Candidate) -> list[Trial]:
        """The starts, alone on their host, after the one that made it a finalist."""
        return [trial for trial in self.passed(candidate)[1:] if not trial.shared_host]

    def counted(self, candidate: Candidate, *, is_baseline: bool = False) -> list[Trial]:
        """The starts that its figures are taken from."""
        return (self.alone(candidate) if is_baseline else self.repeats(candidate)) or self.passed(candidate)

    @cached_property
    def noise(self) -> Noise | None:
        return pooled_noise(speeds(self.alone(candidate)) for candidate in self.candidates.values())

    def result(self, candidate: Candidate, *, is_baseline: bool = False) -> Result | None:
        """Its failure, or its figures averaged over the starts that its gain is taken from."""
        if not (passed := self.passed(candidate)):
            failure = self.failure(candidate)
            return failure.result if failure else None
        results = [trial.result for trial in self.counted(candidate, is_baseline=is_baseline)]
        known = {
            name: [value for each in results if (value := getattr(each, name)) is not None]
            for name in _AVERAGED
        }
        return results[-1].but(
            **{name: fmean(values) for name, values in known.items() if values},
            stressed=any(trial.result.stressed for trial in passed),
        )

    def gain(self, candidate: Candidate, baseline: Candidate) -> Gain | None:
        own, others = self.passed(candidate), self.passed(baseline)
        if not own or not others:
            return None
        fair = self.alone(baseline)
        repeats = speeds(self.repeats(candidate)) if fair else []
        return measured_gain(
            speeds(fair or others), speeds(own)[0], repeats, self.noise, own[0].result.source
        )


def speeds(trials: Sequence[Trial]) -> list[float]:
    """The throughput that was really timed, which under the latency benchmark is one shape's."""
    return [trial.result.loads[0].output_tokens_per_second for trial in trials]
