"""What a study's trials (engine starts) say, config by config."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean, geometric_mean

from autotune.core.candidate import Candidate
from autotune.core.outcome import Gain, Trial
from autotune.core.result import Result
from autotune.search.trials.significance import Noise, measured_gain, pooled_noise

HOST_FAULTS = ("device_unavailable", "cpu_fallback", "not_applied")  # they say nothing of the config
PASSING_FAULTS = ("crash", "hang")  # once can be bad luck
_AVERAGED = ("output_tokens_per_second", "warmup_seconds", "startup_seconds", "warm_restart_seconds")


class TrialHistory:
    def __init__(self, baseline: Candidate, trials: Sequence[Trial] = ()) -> None:
        self.baseline, self.trials = baseline, tuple(trials)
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

    def failure(self, candidate: Candidate) -> Result | None:
        """The result of the trial that rules it out."""
        failed = [trial for trial in self.of(candidate) if not trial.result.ok]
        if len(failed) == 1 and failed[0].result.status in PASSING_FAULTS and self.passed(candidate):
            return None
        return failed[-1].result if failed else None

    def alone(self, candidate: Candidate) -> list[Trial]:
        """Compiling competes for the host's CPUs, so only these trials are timed fairly."""
        return [trial for trial in self.passed(candidate) if not trial.shared_host]

    def fair(self, candidate: Candidate) -> list[Trial]:
        """The trials that a gain may rest on. A finalist's first is none: it may have been lucky."""
        first = 0 if candidate == self.baseline else 1
        return [trial for trial in self.passed(candidate)[first:] if not trial.shared_host]

    def counted(self, candidate: Candidate) -> list[Trial]:
        """The trials that its figures are taken from."""
        return self.fair(candidate) or self.alone(candidate) or self.passed(candidate)

    def baseline_like(self, trials: Sequence[Trial]) -> list[Trial]:
        """The baseline's trials that ran as these did: alone or beside others, and on their hosts if any."""
        shared, hosts = {trial.shared_host for trial in trials}, {trial.host for trial in trials}
        like = [trial for trial in self.passed(self.baseline) if trial.shared_host in shared]
        return [trial for trial in like if trial.host in hosts] or like

    @cached_property
    def noise(self) -> Noise | None:
        return pooled_noise(speeds(self.alone(candidate)) for candidate in self.candidates.values())

    def result(self, candidate: Candidate) -> Result | None:
        """Its failure, or its figures averaged over the trials that its gain is taken from."""
        if not (passed := self.passed(candidate)):
            return self.failure(candidate)
        results = [trial.result for trial in self.counted(candidate)]
        known = {
            name: [value for each in results if (value := getattr(each, name)) is not None]
            for name in _AVERAGED
        }
        return results[-1].but(
            **{
                name: (mean_speed if name == "output_tokens_per_second" else fmean)(values)
                for name, values in known.items()
                if values
            },
            stressed=any(trial.result.stressed for trial in passed),
        )

    def gain(self, candidate: Candidate) -> Gain | None:
        """Between like starts. Without any, or on a shared host, whose noise is unknown, it has no range."""
        if not self.passed(candidate) or not self.passed(self.baseline):
            return None
        own, source = self.counted(candidate), self.passed(candidate)[0].result.source
        like = self.baseline_like(own)
        noise = self.noise if like and not own[0].shared_host else None
        others, mine = speeds(like or self.passed(self.baseline)), speeds(own)
        return measured_gain(others, mean_speed(mine), mine if self.fair(candidate) else [], noise, source)


def mean_speed(values: Sequence[float]) -> float:
    """Geometric, as in a gain, so that the figures shown have the gain's ratio."""
    return geometric_mean(values) if 0 < min(values) < max(values) else fmean(values)


def speeds(trials: Sequence[Trial]) -> list[float]:
    """The throughput that was really timed, which under the latency benchmark is one shape's."""
    return [trial.result.loads[0].output_tokens_per_second for trial in trials]
