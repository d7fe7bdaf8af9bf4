"""Proving on a real server that a config answers as the baseline does, and is as warm as it claims."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from autotune.core.messages.check import Check
from autotune.core.outcome import ConfigSummary
from autotune.core.spec import BenchmarkSettings
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.releases import get_release
from autotune.engine.variables import is_fp8
from autotune.measure.benchmarks.server import Server, serving
from autotune.measure.failure import EngineFailure
from autotune.measure.host.pool import CardPool
from autotune.measure.results import kv_blocks_of
from autotune.verify.answers import ServerAnswers, sit
from autotune.verify.client import VerifyClient
from autotune.verify.comparison import NEAR_TIE, NEAR_TIE_FP8, Reference, check_answers
from autotune.verify.log import NOT_CHECKED, check_buckets, check_compiles
from autotune.verify.prompts import PromptSet, write_exam

_FAULTS_OF_THE_HOST = ("device_unavailable", "cpu_fallback", "not_applied")
_FAULTS_OF_THE_CONFIG = ("out_of_memory", "kv_cache_too_small", "bad_buckets")
_IDS_FLAG = "--return-tokens-as-token-ids"


@dataclass
class Verifier:
    """The config goes first, so that the baseline is up to score every answer that differs from its own."""

    config: ConfigSummary
    baseline: ConfigSummary
    launcher: BenchmarkSettings
    pool: CardPool
    folder: Path
    vocab: int
    most_edges: int
    on_phase: Callable[[str], None]
    secrets: Mapping[str, str] = field(repr=False)
    checks: list[Check] = field(default_factory=list)
    conclusive: bool = True  # False if the host got in the way, which says nothing of the config

    def run(self) -> None:
        try:
            exam, sitting = self._examine_config()
        except EngineFailure as failure:
            self.conclusive = failure.status not in _FAULTS_OF_THE_HOST
            self.checks.append(self._failed("engine", "pick", failure))
            return
        reference = self._examine_baseline(exam, sitting) or self._reference(sitting, "its own lone answers")
        self.checks += check_answers(sitting, reference, exam)
        failed = [check.name for check in self.checks if not check.passed]
        self.conclusive = failed != ["baseline"]

    def _examine_config(self) -> tuple[PromptSet, ServerAnswers]:
        with self._serving(self.config, "pick") as server:
            plan = self._plan(server)
            self.checks.append(check_buckets(self.config, server.start(), plan.kv_blocks))
            examiner = self._examiner(server)
            exam = write_exam(plan, examiner.phrasebook(self.vocab), self.most_edges)
            sitting = sit(server, examiner, exam)
        detail = f"It started and answered {len(sitting.replies)} requests."
        self.checks.insert(0, Check(name="engine", status="passed", detail=detail))
        self.checks.append(check_compiles(plan, server.start()))
        return exam, sitting

    def _examine_baseline(self, exam: PromptSet, sitting: ServerAnswers) -> Reference | None:
        if reason := self._why_no_baseline():
            self._without_baseline(reason)
            return None
        try:
            with self._serving(self.baseline, "baseline") as server:
                own = sit(server, self._examiner(server), exam, sitting.replies)
        except EngineFailure as failure:
            if failure.status in _FAULTS_OF_THE_CONFIG:
                self._without_baseline(f"the baseline ended as {failure.status}")
            else:
                self.checks.append(self._failed("baseline", "baseline", failure))
            return None
        reference = self._reference(own, "the baseline's")
        if not reference.is_sound:
            self._without_baseline("the baseline's own answers are broken or contradict each other")
            return None
        self.checks.append(
            Check(name="baseline", status="passed", detail="It answered the same prompts soundly.")
        )
        return reference

    def _why_no_baseline(self) -> str | None:
        if self.config.candidate == self.baseline.candidate:
            return "this config is the baseline"
        if self.baseline.starts and self.baseline.result.status in _FAULTS_OF_THE_CONFIG:
            return f"the baseline ended as {self.baseline.result.status} in the study"
        if any(finding.code == "slicing_corrupts_output" for finding in self.baseline.unsafe):
            return "the baseline's padding can corrupt its answers"
        return None

    def _without_baseline(self, reason: str) -> None:
        detail = f"{NOT_CHECKED} {reason}. The config is compared only with itself, one request at a time."
        self.checks.append(Check(name="baseline", status="skipped", detail=detail))

    def _reference(self, sitting: ServerAnswers, name: str) -> Reference:
        return Reference(sitting, name, NEAR_TIE_FP8 if is_fp8(self.config.candidate) else NEAR_TIE)

    def _failed(self, name: str, role: str, failure: EngineFailure) -> Check:
        fix = failure.fix or f"Run `autotune explain` on {role}/engine.log among the verification's logs."
        return Check(
            name=name, status="failed", detail=f"It ended as {failure.status}. {failure.cause}", fix=fix
        )

    def _plan(self, server: Server) -> BucketPlan:
        candidate = self.config.candidate
        settings = candidate.settings
        roomy = settings.max_num_seqs * -(-settings.max_model_len // settings.block_size)
        return plan_buckets(
            candidate, kv_blocks_of(candidate, server.start()) or self.config.result.kv_blocks or roomy
        )

    def _examiner(self, server: Server) -> VerifyClient:
        return VerifyClient(server, asks_for_ids=get_release(self.config.candidate.settings.engine).v1)

    @contextmanager
    def _serving(self, config: ConfigSummary, role: str) -> Iterator[Server]:
        def on_phase(phase: str) -> None:
            self.on_phase(f"{role}: {phase}")

        on_phase("waiting for a free card")
        settings = config.candidate.settings
        # With this flag a server that returns no ids would score tokens that cannot be found in its text.
        kept = tuple(arg for arg in settings.extra_args if arg.replace("_", "-") != _IDS_FLAG)
        candidate = config.candidate.but(settings=settings.but(extra_args=kept))
        with (
            self.pool.lease(candidate.settings.tensor_parallel_size) as cards,
            serving(candidate, self.launcher, self.folder / role, cards, self.secrets, on_phase) as server,
        ):
            yield server
