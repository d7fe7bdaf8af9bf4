"""How a stand-in host behaves. Standard library only, so that `hl-smi` starts at once."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

FAULT_KINDS = {
    # While starting
    "device_unavailable": "cannot acquire its card",
    "ignores_lease": "takes the host's first free cards, whichever it was given",
    "cpu_fallback": "runs on the CPU without an error",
    "drop_env": "never sees the bucket variables, as behind `docker run`",
    "kv_cache_too_small": "has no room for one request",
    "silent_busy": "burns CPU for `seconds` without a line, then goes on",
    "out_of_memory": "fails to allocate in warm-up",
    "hang": "stops in warm-up, idle and silent",
    "crash": "dies in warm-up",
    # Once ready
    "out_of_memory_under_load": "fails to allocate after a few steps",
    "hang_under_load": "stops after a few steps, while /health still answers",
    "crash_under_load": "dies after a few steps",
    "reject_requests": "answers every completion with status 400",
    "server_error": "answers every request but /health with status 500",
    "slow_answers": "waits `seconds` before it takes up any request but /health",
    "cold_buckets": "logs a full warm-up, yet compiles its decode buckets on first use",
    # In the output
    "garbage": "answers with random tokens",
    "garbage_slots": "answers with random tokens in every batch slot after the first",
    "garbage_last_slot": "answers with random tokens in the last slot of a full batch",
    "garbage_padded": "answers padded prompts with random tokens",
    "wrong_words": "answers fluently and repeatably, but as if the prompt were another",
    "empty_output": "answers with tokens that have no text",
    "repeating_output": "answers with one token over and over",
    # As a process
    "ignore_sigterm": "has to be killed",
    "worker": "has a child process that holds the card and outlives it",
}


@dataclass(frozen=True)
class Fault:
    """Strikes the given starts (from 1; all if none is given) whose env has the values in `when`."""

    kind: str
    starts: tuple[int, ...] = ()
    seconds: float = 1.0
    when: dict[str, str] = field(default_factory=dict)

    def __post_init__(self):
        if self.kind not in FAULT_KINDS:
            raise ValueError(f"{self.kind!r} is none of {', '.join(FAULT_KINDS)}")

    def strikes(self, number, env):
        in_turn = not self.starts or number in self.starts
        return in_turn and all(env.get(name) == value for name, value in self.when.items())


@dataclass(frozen=True)
class Options:
    engine: str = "plugin-0.26"
    device: str = "gaudi3"  # "cpu" is a host without cards, whose vLLM has no Gaudi support
    cards: int = 1
    busy: tuple[int, ...] = ()  # module ids that another job holds
    faults: tuple[Fault, ...] = ()
    noise: float = 0.01  # relative deviation of speed between starts
    seed: int = 0
    sleep: float = 0.0  # real seconds that each warm-up takes
    release_seconds: float = 0.0  # a card stays busy for this long after its engine has gone
    time_scale: float = 0.02  # real seconds per virtual second while serving
    token_noise: float = 0.0  # deviation of each logit between runs, which flips near-ties
    staircase: int | None = None  # the seed of a speed law in stairs, in place of the smooth one
    echo_secrets: bool = False

    @property
    def is_plugin(self):
        return self.engine.startswith("plugin")

    @property
    def minor(self):
        """26 for plugin-0.26, 17 for fork-1.17."""
        return int(self.engine.rpartition(".")[2])

    def save(self, home: Path):
        scratch = home / "options.new"
        scratch.write_text(json.dumps(asdict(self)))
        scratch.replace(home / "options.json")

    @classmethod
    def load(cls, home: Path):
        stored = json.loads((home / "options.json").read_text())
        return cls(**stored | {"faults": tuple(Fault(**fault) for fault in stored["faults"])})


_FORK_VLLM = {17: "0.5.3.post1", 18: "0.5.3.post1", 19: "0.6.4.post2", 20: "0.6.6.post1", 21: "0.7.2"}


def versions(options):
    """The distributions in the engine's environment."""
    if options.device == "cpu":
        return {"vllm": "0.27.1"}
    if options.is_plugin:
        version = f"0.{options.minor}.0"
        return {"vllm": version, "vllm_gaudi": version, "habana-torch-plugin": "1.24.0.1007"}
    return {
        "vllm": f"{_FORK_VLLM.get(options.minor, '0.9.0.1')}+gaudi1{options.minor}",
        "habana-torch-plugin": f"1.{options.minor}.0.495",
    }
