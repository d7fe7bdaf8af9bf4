"""A sweep's options, checked and turned into a spec."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from autotune.core.candidate import Candidate, Strategy
from autotune.core.capacity import Targets
from autotune.core.errors import InputError
from autotune.core.outcome import PICK_NAMES
from autotune.core.secrets import redact
from autotune.core.spec import DEFAULT_MAX_SLOWDOWN, Benchmark, BenchmarkSettings, Budgets, Mode, Space, Spec
from autotune.core.traffic import is_one_batch
from autotune.core.units import parse_gib, parse_seconds
from autotune.engine.bucketing.ranges import dimensions
from autotune.engine.layout import is_pooling
from autotune.engine.releases import Release, get_release
from autotune.engine.variables import RANGE_VARIABLE, range_variable
from autotune.inputs.as_started import DEFAULTED
from autotune.inputs.model import described_model
from autotune.inputs.options import Options
from autotune.inputs.resolve import Setup, benchmark_settings
from autotune.inputs.targets import parse_targets
from autotune.inputs.unresolved import left_out
from autotune.measure.host.cards import list_cards
from autotune.workload.summary import summarize

_MOST_SETTINGS = 24  # each is a search of its own
_MOST_CONFIGS = 32  # each is replayed, and is a row of the report
_LARGEST_VALUE = 2**24  # the largest --max-model-len that is accepted
_FIELDS = ("MIN", "STEP", "MAX", "LIMIT", "PAD_MAX", "PAD_PERCENT")


def choose_mode(options: Options) -> Mode:
    mode, on_cpu = (options.mode or "auto").lower(), (options.device or "").lower() == "cpu"
    if mode not in ("auto", "predict", "measure"):
        raise InputError(f"--mode {options.mode} is unknown.", "Use auto, predict or measure.")
    if mode == "predict" and on_cpu:
        raise InputError(
            "Predictions are for Gaudi cards, and --device is cpu.",
            "Leave out --mode to rehearse on the CPU, or give --device gaudi3.",
        )
    measuring = mode == "measure" or (mode == "auto" and (on_cpu or options.ray or list_cards(options.env)))
    return "measure" if measuring else "predict"


def build_spec(mode: Mode, setup: Setup, options: Options) -> Spec:
    configs, inputs, path = _configs(setup, options), setup.inputs, options.env_file
    defaulted = [name for name in DEFAULTED if inputs.origin(name).kind == "default"]
    for candidate in (setup.candidate, *configs.values()):
        _require_ordered_ranges(candidate)
    return Spec(
        mode=mode,
        baseline=setup.candidate,
        model=setup.predictor.model,
        workload=summarize(setup.workload),
        load=setup.load,
        configs=configs,
        space=_space(options, get_release(setup.candidate.settings.engine)),
        budgets=_budgets(options),
        launcher=_benchmark(setup, options) if mode == "measure" else BenchmarkSettings(),
        seed=options.seed or 0,
        unmodelled=setup.unmodelled,
        max_slowdown=_max_slowdown(options.max_slowdown),
        targets=_targets(setup, options),
        secret_names=inputs.secret_names,
        left_out={name: redact(why) for name, why in left_out(inputs).items()},
        guessed=setup.guessed,
        open_arguments=inputs.open_arguments,
        probe_seconds=inputs.probe_seconds,
        deployment_path=path if path in (None, "-") else str(Path(path or "").expanduser().absolute()),
        deployment_server=inputs.server and redact(inputs.server),
        deployment_model=described_model(inputs),
        defaulted=tuple(
            defaulted + (["kv_blocks"] if inputs.origin("kv_blocks").kind in ("log", "server") else [])
        ),
    )


def _max_slowdown(text: str | None) -> float:
    if text is None:
        return DEFAULT_MAX_SLOWDOWN
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", text)
    share = float(found[1]) / (100 if found[2] else 1) if found else 2
    if share > 1:
        raise InputError(f"--max-slowdown {text} is not a share.", "Write it like 10% or 0.1, up to 100%.")
    return share


def _targets(setup: Setup, options: Options) -> Targets:
    targets = parse_targets(options.ttft_p99, options.tpot_p99)
    if targets == Targets():
        return targets
    if setup.load.kind != "full":
        raise InputError(
            f"With latency targets the sweep finds the rate itself, and a load was given too ({setup.load}).",
            "Leave out --request-rate, --concurrency and --trace-times. A fleet's rate is for `plan`.",
        )
    if (options.benchmark or "").lower() == "latency" or options.benchmark_script:
        raise InputError(
            "The latency benchmark times one batch, and cannot check latency targets.",
            "Leave out --benchmark and --benchmark-script, or the targets.",
        )
    if setup.unmodelled:
        raise InputError(
            f"Latency targets need predictions, which do not model {', '.join(setup.unmodelled)}.",
            "Leave out the targets, and give the --request-rate of one replica.",
        )
    if is_pooling(setup.candidate.settings) and targets.tpot_p99_ms:
        raise InputError("A pooling model has no time per output token.", "Give --ttft-p99 alone.")
    return targets


def duration(text: str | None, flag: str) -> float | None:
    return None if text is None else _positive(parse_seconds(text, flag), flag)


def count(value: int | None, flag: str) -> int | None:
    return None if value is None else int(_positive(value, flag))


def _positive(value: float, flag: str) -> float:
    if value <= 0:
        raise InputError(f"{flag} is {value:g}, which leaves nothing.", "Give a value above zero.")
    return value


def _budgets(options: Options) -> Budgets:
    memory, flag = options.max_graph_memory, "--max-graph-memory"
    return Budgets(
        max_warmup_seconds=duration(options.max_warmup, "--max-warmup"),
        max_graph_memory_gib=None if memory is None else _positive(parse_gib(memory, flag), flag),
        max_buckets=count(options.max_buckets, "--max-buckets"),
    )


def _benchmark(setup: Setup, options: Options) -> BenchmarkSettings:
    one_batch = is_one_batch(setup.workload, setup.load) and not is_pooling(setup.candidate.settings)
    one_batch &= not (options.ttft_p99 or options.tpot_p99)
    benchmark = options.benchmark or ("latency" if one_batch or options.benchmark_script else "serve")
    if benchmark.lower() not in get_args(Benchmark):
        raise InputError(f"--benchmark {benchmark} is unknown.", "Use latency or serve.")
    stated = {
        "benchmark": benchmark.lower(),
        "stall_timeout_seconds": duration(options.stall_timeout, "--stall-timeout"),
        "load_seconds": duration(options.load_duration, "--load-duration"),
        "iterations": count(options.iterations, "--iterations"),
        "warm_restart": options.warm_restart,
    }
    return benchmark_settings(options).but(
        **{name: value for name, value in stated.items() if value is not None}
    )


def _space(options: Options, release: Release) -> Space:
    space = Space(
        strategies=_strategies(options.strategies, release),
        bounds={name: _bounds(name, ends, release) for name, ends in options.ranges.items()},
        max_num_seqs=_listed(options.max_num_seqs, "--max-num-seqs"),
        max_num_batched_tokens=_listed(options.max_num_batched_tokens, "--max-num-batched-tokens"),
        prompt_batch_size=_listed(options.prompt_batch_size, "--prompt-batch-size"),
        contiguous_pa=tuple(dict.fromkeys(options.contiguous_pa)),
        tune_settings=bool(options.tune_settings),
    )
    settings = 1
    for values in (space.max_num_seqs, space.max_num_batched_tokens, space.prompt_batch_size):
        settings *= len(values) or 1
    if settings * (len(space.contiguous_pa) or 1) > _MOST_SETTINGS:
        raise InputError(f"The listed values make over {_MOST_SETTINGS} combinations.", "List fewer.")
    for name, (low, _) in space.bounds.items():
        top = name.removesuffix("MIN") + "MAX"
        if top in space.bounds and low > space.bounds[top][1]:
            raise _min_above_max(name, low, top, space.bounds[top][1])
    return space


def _listed(values: Sequence[int], flag: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(int(_positive(value, flag)) for value in values))


def _strategies(names: Sequence[str], release: Release) -> tuple[Strategy, ...]:
    known, wanted = get_args(Strategy), [name.strip().lower() for name in names]
    for name in set(wanted) - set(known):
        raise InputError(f"--strategies names {name!r}, which is unknown.", f"Use {', '.join(known)}.")
    if wanted and not set(wanted) & set(release.strategies):
        raise InputError(
            f"{release.id} has no {' or '.join(wanted)} strategy.",
            f"Give --strategies {','.join(release.strategies)}, or another --engine.",
        )
    return tuple(name for name in known if name in (wanted or known))


def _bounds(name: str, ends: Sequence[int], release: Release) -> tuple[int, int]:
    known = [range_variable(dimension, field) for dimension in dimensions(release) for field in _FIELDS]
    if name not in known:
        nearest = difflib.get_close_matches(name, known, 1, cutoff=0)[0]
        raise InputError(f"{name} is not a range variable of {release.id}.", f"Did you mean {nearest}?")
    least = 0 if name.endswith(("CTX_BUCKET_MIN", "CTX_BUCKET_MAX", "PAD_MAX", "PAD_PERCENT")) else 1
    if len(ends) not in (1, 2) or not all(least <= end <= _LARGEST_VALUE for end in ends):
        raise InputError(
            f"The range of {name} is {list(ends)}.",
            f"Give one value, or the lowest and the highest, from {least} to {_LARGEST_VALUE:,}.",
        )
    if ends[0] > ends[-1]:
        raise InputError(
            f"The range of {name} has its min, {ends[0]}, above its max, {ends[-1]}.", "Swap the two."
        )
    return ends[0], ends[-1]


def _require_ordered_ranges(candidate: Candidate) -> None:
    """Also where the strategy ignores them: whoever set them believes that they count."""
    for name, low in candidate.env.items():
        if (match := RANGE_VARIABLE.fullmatch(name)) and match[2] == "MIN":
            high = candidate.env.get(top := range_variable(match[1], "MAX"), "")
            if low.strip().isdecimal() and high.strip().isdecimal() and float(low) > float(high):
                raise _min_above_max(name, low, top, high)


def _min_above_max(name: str, low: object, top: str, high: object) -> InputError:
    return InputError(f"{name}={low} is above {top}={high}.", "Lower the min, or raise the max.")


def _configs(setup: Setup, options: Options) -> dict[str, Candidate]:
    if len(options.configs) > _MOST_CONFIGS:
        raise InputError(f"The study names {len(options.configs)} configs.", f"Keep at most {_MOST_CONFIGS}.")
    for name in options.configs.keys() & {"baseline", *PICK_NAMES}:
        raise InputError(f"A config is named {name}, as a pick is.", "Give it another name.")
    return {name: setup.named_config(name, env) for name, env in options.configs.items()}
