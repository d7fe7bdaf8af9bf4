"""Proving on a real server that a config answers as the baseline does, and is as warm as it claims."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from autotune.core.messages.check import Check
from autotune.core.outcome import ConfigSummary
from autotune.core.spec import BenchmarkSettings
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.releases import get_release
from autotune.measure.benchmarks.server import EngineServer, ready_server
from autotune.measure.checks import failed, passed, skipped
from autotune.measure.failure import EngineFailure
from autotune.measure.host.pool import CardPool, cards_needed
from autotune.measure.host.scratch import scratch_folder
from autotune.measure.process.launch import Launch
from autotune.measure.results import kv_blocks_of
from autotune.verify.client import VerifyClient
from autotune.verify.exams import Answers, Exam
from autotune.verify.log import check_buckets, check_compiles
from autotune.verify.prompts import PromptSet, choose_prompts

_FAULTS_OF_THE_HOST = ("device_unavailable", "cpu_fallback", "not_applied")
_FAULTS_OF_THE_CONFIG = ("out_of_memory", "kv_cache_too_small", "bad_buckets")
_IDS_FLAG = "--return-tokens-as-token-ids"


@dataclass
class Verifier(Generic[Answers]):
    """The config goes first, so that the baseline is up to score every answer that differs from its own."""

    exam: Exam[Answers]
    config: ConfigSummary
    baseline: ConfigSummary
    bench: BenchmarkSettings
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
            prompt_set, answers = self._ask_config()
        except EngineFailure as failure:
            self.conclusive = failure.status not in _FAULTS_OF_THE_HOST
            self.checks.append(_engine_failed("engine", "pick", failure))
            return
        baseline = self._ask_baseline(prompt_set, answers)
        reference, whose = (baseline, "the baseline's") if baseline else (answers, "its own lone answers")
        self.checks += self.exam.compare(answers, reference, whose, prompt_set)
        self.conclusive = [check.code for check in self.checks if check.status == "failed"] != ["baseline"]

    def _ask_config(self) -> tuple[PromptSet, Answers]:
        with self._serving(self.config, "pick") as server:
            plan = self._plan(server)
            self.checks.append(check_buckets(self.config, server.start(), plan.kv_blocks))
            client = self._client(server)
            prompt_set = choose_prompts(plan, client.sentences(self.vocab), self.most_edges)
            answers = self.exam.collect(server, client, prompt_set, None)
            coherence = self._check_coherence(server)
        detail = f"It started and answered {self.exam.count(answers)} requests."
        self.checks.insert(0, passed("engine", detail))
        self.checks += [check_compiles(plan, server.start()), coherence]
        return prompt_set, answers

    def _ask_baseline(self, prompt_set: PromptSet, answers: Answers) -> Answers | None:
        if self.config.candidate == self.baseline.candidate:
            return self._without_baseline("same_config", "this config is the baseline")
        if self.baseline.starts and (status := self.baseline.result.status) in _FAULTS_OF_THE_CONFIG:
            return self._without_baseline(status, f"the baseline ended as {status} in the study")
        if any(finding.code == "slicing_corrupts_output" for finding in self.baseline.unsafe):
            return self._without_baseline("corrupts_output", "the baseline's padding can corrupt its answers")
        try:
            with self._serving(self.baseline, "baseline") as server:
                own = self.exam.collect(server, self._client(server), prompt_set, answers)
                coherent = self._check_coherence(server).passed
        except EngineFailure as failure:
            if failure.status in _FAULTS_OF_THE_CONFIG:
                return self._without_baseline(failure.status, f"the baseline ended as {failure.status}")
            self.checks.append(_engine_failed("baseline", "baseline", failure))
            return None
        if not (coherent and self.exam.is_sound(own)):
            why = "the baseline's own answers are broken or contradict each other"
            return self._without_baseline("unsound", why)
        self.checks.append(passed("baseline", "It answered the same prompts soundly."))
        return own

    def _check_coherence(self, server: EngineServer) -> Check:
        server.engine.activity = "known answers"
        return server.run(self.exam.check_coherence(self._client(server), server.model))

    def _without_baseline(self, reason: str, why: str) -> Answers | None:
        instead = "The config is compared only with itself, one request at a time"
        self.checks.append(skipped("baseline", reason, f"{why}. {instead}"))
        return None

    def _plan(self, server: EngineServer) -> BucketPlan:
        candidate = self.config.candidate
        settings = candidate.settings
        roomy = settings.max_num_seqs * -(-settings.max_model_len // settings.block_size)
        kv_blocks = kv_blocks_of(candidate, server.start()) or self.config.result.kv_blocks or roomy
        return plan_buckets(candidate, kv_blocks)

    def _client(self, server: EngineServer) -> VerifyClient:
        return VerifyClient(server, asks_for_ids=get_release(self.config.candidate.settings.engine).v1)

    @contextmanager
    def _serving(self, config: ConfigSummary, role: str) -> Iterator[EngineServer]:
        def on_phase(phase: str) -> None:
            self.on_phase(f"{role}: {phase}")

        on_phase("waiting for a free card")
        settings = config.candidate.settings
        # With this flag a server that returns no ids would score tokens that cannot be found in its text.
        kept = tuple(arg for arg in settings.extra_args if arg.replace("_", "-") != _IDS_FLAG)
        candidate = config.candidate.but(settings=settings.but(extra_args=kept))
        with self.pool.lease(cards_needed(candidate)) as cards, scratch_folder() as scratch:
            launch = Launch(candidate, self.bench, self.folder / role, scratch, cards, self.secrets, on_phase)
            with ready_server(launch) as server:
                yield server


def _engine_failed(name: str, role: str, failure: EngineFailure) -> Check:
    fix = failure.fix or f"Run `autotune explain` on {role}/engine.log among the verification's logs."
    return failed(name, f"It ended as {failure.status}. {failure.cause}", fix, ended_as=failure.status)
