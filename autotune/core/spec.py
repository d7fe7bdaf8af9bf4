"""What a study was asked to do, with every default filled in."""

import math
from typing import Literal

from autotune.core.candidate import Candidate, Strategy
from autotune.core.capacity import Targets
from autotune.core.model.shape import ModelShape
from autotune.core.record import Record
from autotune.core.result import Source
from autotune.core.traffic import Load, WorkloadSummary, is_one_batch

Mode = Literal["predict", "measure"]
Benchmark = Literal["latency", "serve"]
DEFAULT_MAX_SLOWDOWN = 0.1


class Budgets(Record):
    max_warmup_seconds: float | None = None
    max_graph_memory_gib: float | None = None
    max_buckets: int | None = None

    @property
    def limits(self) -> tuple[float, ...]:
        """Warm-up seconds, GiB and buckets; infinite where there is no budget."""
        return tuple(math.inf if limit is None else limit for _, limit in self)


class Space(Record):
    """What the search may vary."""

    strategies: tuple[Strategy, ...] = ("lin", "pad", "exp", "file")
    bounds: dict[str, tuple[int, int]] = {}  # by variable name; equal ends pin it
    max_num_seqs: tuple[int, ...] = ()
    max_num_batched_tokens: tuple[int, ...] = ()
    prompt_batch_size: tuple[int, ...] = ()
    contiguous_pa: tuple[bool, ...] = ()
    tune_settings: bool = False  # Optuna searches these four and the graph reserve, jointly with the ranges


class BenchmarkSettings(Record):
    """How the real engine is started and watched."""

    benchmark: Benchmark = "latency"
    engine_python: str | None = None
    benchmark_script: str | None = None
    stall_timeout_seconds: float = 600.0
    load_seconds: float = 120.0  # the length that each load's sample aims for
    iterations: int = 3  # of the latency benchmark
    warm_restart: bool = False


class Spec(Record):
    mode: Mode
    baseline: Candidate
    model: ModelShape
    workload: WorkloadSummary
    load: Load = Load()
    configs: dict[str, Candidate] = {}  # named in the study file, to be compared
    space: Space = Space()
    budgets: Budgets = Budgets()
    launcher: BenchmarkSettings = BenchmarkSettings()
    seed: int = 0
    unmodelled: tuple[str, ...] = ()
    # The share of the baseline's speed that `recommended` and `ranges` may lose on any steady traffic.
    max_slowdown: float = DEFAULT_MAX_SLOWDOWN
    targets: Targets = Targets()  # with any, the objective is the request rate that keeps them
    secret_names: tuple[str, ...] = ()  # the baseline's, whose values are never stored
    left_out: dict[str, str] = {}  # what its source stated and the baseline does not carry: name -> reason
    open_arguments: dict[str, str] = {}  # of `left_out`, the flags that just take a variable: its name
    probe_seconds: float | None = None  # the start that the deployment's probe allows today
    deployment_path: str | None = None  # the file that the baseline was read from; "-" is stdin
    deployment_server: str | None = None  # its name there, as --select takes it
    deployment_model: str | None = None  # its model there, if --model was given to describe that one
    defaulted: tuple[str, ...] | None = None  # the settings that nothing stated; None in older studies
    guessed: tuple[str, ...] = ()  # what the baseline's server does not tell and nothing stated, as taken

    @property
    def source(self) -> Source:
        if self.mode == "predict":
            return "predicted"
        return "cpu" if self.baseline.settings.device == "cpu" else "measured"

    @property
    def has_targets(self) -> bool:
        return self.targets != Targets()

    @property
    def is_one_batch(self) -> bool:
        return is_one_batch(self.workload, self.load)

    @property
    def times_throughput(self) -> bool:
        """Whether a trial measures the study's own traffic, and not one shape that stands for it."""
        return self.mode == "measure" and (self.launcher.benchmark == "serve" or self.is_one_batch)
