"""Reading a log into its engine starts, in one pass and in bounded memory."""

from collections.abc import Iterable
from pathlib import Path

from autotune.logs.parsing.boundary import begins_new_start
from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.prefix import pod_in
from autotune.logs.parsing.scan import Hit, Scanner
from autotune.logs.parsing.summary import progress_of, summarize
from autotune.logs.parsing.text import plain, read_chunks
from autotune.logs.rules import benchmark, buckets, errors, launch, memory, serving, warmup
from autotune.logs.rules.rule import Rule
from autotune.logs.start import LoggedStart

MOST_STARTS = 200  # of a longer log, the first and the last hundred are kept
_MOST_PODS = 64  # followed at one time
_MOST_BUCKETS = 200_000  # in the lists of finished starts; the oldest lists go first
_RULES = {
    anchor: rule
    for module in (launch, buckets, memory, warmup, serving, errors, benchmark)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
    for anchor in rule.anchors
}
# The fork renamed its files from habana_* to hpu_* in 1.19.
_SOURCE_FILES = {
    "habana_model_runner.py": "habana_runner",
    "habana_worker.py": "habana_runner",
    "hpu_model_runner.py": "hpu_runner",
    "hpu_worker.py": "hpu_runner",
}
_DOING = {
    Stage.LOAD: "loading weights",
    Stage.MEMORY: "allocating the KV cache",
    Stage.WARMUP: "warm-up",
    Stage.FINISHED: "warm-up done",
    Stage.READY: "ready",
}


def read_log(path: str | Path) -> list[LoggedStart]:
    """The starts in a file, a packed file or standard input ("-")."""
    parser = LogParser()
    parser.feed_all(read_chunks(path))
    return parser.starts()


class LogParser:
    """Follows a live engine with `feed`, or a stored log with `feed_all`."""

    def __init__(self) -> None:
        self._scanner = Scanner({anchor: rule.pattern for anchor, rule in _RULES.items()})
        self._builder = StartBuilder()
        self._by_pod: dict[str | None, StartBuilder] = {None: self._builder}
        self._finished: list[LoggedStart] = []
        self._count = 0
        self._listed = 0  # buckets in the lists of the finished starts

    def feed(self, line: str) -> None:
        """One or more whole lines."""
        text = plain(line) + "\n"
        self._scan(text, len(text))

    def feed_all(self, chunks: Iterable[str]) -> None:
        """A whole log, in pieces that may end anywhere."""
        for chunk in chunks:
            for text, end in self._scanner.pieces(chunk):
                self._scan(text, end)
        text = self._scanner.rest()
        self._scan(text, len(text))

    def starts(self) -> list[LoggedStart]:
        """The starts so far, oldest first. Feeding may go on."""
        running = [summarize(builder) for builder in self._by_pod.values() if builder.number]
        return sorted(self._finished + running, key=lambda start: start.number)

    @property
    def phase(self) -> str:
        """What the engine is doing, such as "prompt warm-up 12/48"."""
        builder = self._builder
        if builder.dead:
            return "failed"
        if builder.stage == Stage.WARMUP and (progress := progress_of(builder)):
            return f"{progress.phase or ''} warm-up {progress.done}/{progress.total}".lstrip()
        return _DOING.get(builder.stage, "starting")

    def _scan(self, text: str, end: int) -> None:
        done = 0
        for hit in self._scanner.hits(text, end):
            if self._builder.fault:
                self._look_for_life(text, done, hit.at)
            done = hit.at
            self._apply(_RULES[hit.anchor], hit)
        self._look_for_life(text, done, end)

    def _look_for_life(self, text: str, begin: int, end: int) -> None:
        # Not a rule: served requests are most of a large log, and matter only after an error.
        fault = None if self._builder.dead else self._builder.fault
        if fault and fault.kind == "other" and errors.SIGN_OF_LIFE.search(text, begin, end):
            self._builder.carry_on()

    def _apply(self, rule: Rule, hit: Hit) -> None:
        pod = pod_in(hit.prefix)
        if pod is not None and pod != self._builder.pod:
            self._switch_to(pod)
        builder = self._builder
        if rule.stage:
            process, time = hit.process, hit.time
            if begins_new_start(builder, rule.stage, process, time):
                self._finish(builder)
                builder = self._builder = self._by_pod[builder.pod] = builder.successor()
            builder.advance(rule.stage if rule.advances else min(builder.stage, Stage.LOAD), process, time)
            builder.clues.update(clue for name, clue in _SOURCE_FILES.items() if name in hit.prefix[-40:])
        rule.read(builder, hit)
        if not builder.number and (rule.telling or builder.fault):
            self._count += 1
            builder.number = self._count

    def _switch_to(self, pod: str) -> None:
        if pod not in self._by_pod:
            if len(self._by_pod) > _MOST_PODS:
                self._finish(self._by_pod.pop(next(iter(self._by_pod))))
            # Lines before the first label, as in a log cut at its front, are that pod's.
            self._by_pod[pod] = self._by_pod.pop(None) if None in self._by_pod else StartBuilder()
            self._by_pod[pod].pod = pod
        self._builder = self._by_pod[pod]

    def _finish(self, builder: StartBuilder) -> None:
        if not builder.number:
            return
        kept = self._finished
        kept.append(summarize(builder))
        self._listed += _listed(kept[-1])
        if len(kept) >= MOST_STARTS:
            self._listed -= _listed(kept.pop(MOST_STARTS // 2))
        for index, start in enumerate(kept):
            if self._listed <= _MOST_BUCKETS:
                break
            if count := _listed(start):
                self._listed -= count
                kept[index] = start.but(bucket_lists=None)


def _listed(start: LoggedStart) -> int:
    return len(start.bucket_lists.prompt) + len(start.bucket_lists.decode) if start.bucket_lists else 0
