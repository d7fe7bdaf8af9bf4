"""One run of the stand-in engine: from its flags and env to a warmed card, then the command's own work."""

import os
import sys
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.releases import get_release
from autotune.engine.settings import default_settings
from autotune.engine.variables import is_engine_variable, truthy
from tests.standin.card import Card, start_factors
from tests.standin.launch import EngineFailure, Launch, out_of_memory
from tests.standin.log import Log
from tests.standin.models import model_shape
from tests.standin.options import versions
from tests.standin.process import hang, spin
from tests.standin.slicing import Slicing
from tests.standin.startup import Startup

_STATED = (
    "tensor_parallel_size quantization kv_cache_dtype max_num_seqs max_num_batched_tokens block_size "
    "gpu_memory_utilization enable_prefix_caching"
)
_CRASH = "RuntimeError: [Rank:0] FATAL ERROR :: MODULE:PT_BRIDGE Exception in Launch thread..."
_HEALTHY_STEPS = 3  # before a fault strikes under load


def run(process, args):
    engine = Engine(process, args)
    try:
        engine.start()
        if process.command == "serve":
            from tests.standin.server import serve as work
        else:
            from tests.standin.latency import benchmark as work
        work(engine)
    except EngineFailure as failure:
        engine.die(str(failure))
    except InputError as error:
        engine.die(f"AssertionError: Generated buckets are not usable: {error.cause}")
    process.exit(0)


class Engine:
    def __init__(self, process, args):
        self.process, self.args, self.options, self.faults = process, args, process.options, process.faults
        self.log, self.model = Log(process.options), model_shape(args.model)
        self.steps, self.ready = 0, False

    def start(self):
        self._greet()
        candidate = self._candidate()
        self.settings = candidate.settings
        self._announce()
        if not self.process.on_cpu and not self.process.acquire_cards(self.settings.tensor_parallel_size):
            cause = "synStatus=8 [Device not found] Device acquire failed."
            raise EngineFailure("device_unavailable", f"RuntimeError: {cause}")
        self.launch = launch = Launch(self.model, candidate, self.options.staircase)
        self.slicing = Slicing(launch)
        slowness, warmup_slowness = start_factors(self.options.noise, self.process.seed)
        if self.process.on_cpu:
            self._start_on_cpu()
            self.card = Card(launch, slowness)
        else:
            self._check_start()
            startup = Startup(launch, self.log, warmup_slowness, self.options.sleep, self._trouble)
            startup.run()
            cold_phases = ("decode",) if "cold_buckets" in self.faults else ()
            self.card = Card(launch, slowness, startup.report_compile, cold_phases)
        self.ready = True

    @property
    def hangs(self):
        return "hang_under_load" in self.faults and self.steps >= _HEALTHY_STEPS

    def step(self):
        self.steps += 1
        if self.steps > _HEALTHY_STEPS:
            if "crash_under_load" in self.faults:
                raise EngineFailure("crash", _CRASH)
            if "out_of_memory_under_load" in self.faults:
                raise out_of_memory(2.5)
        step, seconds = self.card.step()
        self.log.now += seconds
        return step, seconds

    def die(self, message):
        self._echo_secrets()
        self.log.traceback(message, "execute_model" if self.ready else "warmup_model")
        if self.log.v1 and not self.ready:
            print("RuntimeError: Engine core initialization failed. See root cause above.", file=sys.stderr)
        self.process.exit(1)

    def _candidate(self):
        args, options = self.args, self.options
        stated = {name: getattr(args, name, None) for name in _STATED.split()}
        if options.is_plugin and self.process.command == "latency":
            stated["max_num_batched_tokens"] = stated["max_num_batched_tokens"] or 8192
            stated["enable_prefix_caching"] = bool(stated["enable_prefix_caching"])
        length = args.max_model_len or self.model.max_positions
        if length > self.model.max_positions:
            cause = f"User-specified max_model_len ({length}) is greater than the derived max_model_len"
            raise EngineFailure("crash", f"ValueError: {cause} ({self.model.max_positions})")
        limit = getattr(args, "limit_mm_per_prompt", None)
        limits = ("--limit-mm-per-prompt", limit) if limit else ()
        switches = {
            "--enforce-eager": args.enforce_eager,
            "--no-enable-chunked-prefill": options.is_plugin and args.enable_chunked_prefill is False,
            "--language-model-only": getattr(args, "language_model_only", False),
            "--runner=pooling": getattr(args, "runner", None) == "pooling",
        }
        settings = default_settings(
            options.engine,
            max_model_len=length,
            model=args.model,
            model_shape=self.model,
            device="gaudi3" if options.device == "cpu" else options.device,
            extra_args=tuple(flag for flag, on in switches.items() if on) + limits,
            **stated,
        )
        env = {name: value for name, value in os.environ.items() if is_engine_variable(name)}
        if "drop_env" in self.faults or self.process.on_cpu:
            env = {name: value for name, value in env.items() if "BUCKET" not in name}
        release, path = get_release(options.engine), env.pop("VLLM_BUCKETING_FROM_FILE", "")
        if not path or release.bucketing != "chunked":
            return Candidate(settings=settings, env=env)
        if not Path(path).is_file():
            raise EngineFailure("crash", f"FileNotFoundError: [Errno 2] No such file or directory: {path!r}")
        return Candidate(
            settings=settings, env=env, bucket_list=parse_bucket_file(Path(path).read_text(), release)
        )

    def _greet(self):
        log, flags = self.log, {name: value for name, value in vars(self.args).items() if name != "api_key"}
        if self.process.on_cpu:
            log.info("__init__.py:216", "Automatically detected platform cpu.")
        elif self.options.is_plugin:
            log.info("__init__.py:45", "- hpu -> vllm_gaudi:register")
            log.info("__init__.py:219", "Platform plugin hpu is activated")
            log.warning(
                "interface.py:222",
                "Failed to import from vllm._C: ModuleNotFoundError(\"No module named 'vllm._C'\")",
            )
        if log.v1:
            stated = {name: value for name, value in flags.items() if value is not None}
            log.info("api_utils.py:273", f"non-default args: {stated}")
        else:
            log.bare(f"Namespace({', '.join(f'{name}={value!r}' for name, value in flags.items())})")
        self._echo_secrets()

    def _echo_secrets(self):
        if self.options.echo_secrets:
            secrets = {name: value for name, value in os.environ.items() if name.endswith(("_TOKEN", "_KEY"))}
            self.log.info("utils.py:90", f"Started as {sys.argv} with {secrets}")
            for value in secrets.values():
                print(f"Authorization: Bearer {value}", file=sys.stderr)

    def _announce(self):
        log, settings = self.log, self.settings
        if log.v1:
            budget = f"max_num_batched_tokens={settings.max_num_batched_tokens}"
            log.info("scheduler.py:242", f"Chunked prefill is enabled with {budget}.")
        log.speak_as("EngineCore")
        kind = "a V1" if log.v1 else "a V0" if self.options.minor >= 21 else "an"
        config = {
            "model": repr(settings.model),
            "speculative_config": None,
            "dtype": "torch.bfloat16",
            "max_seq_len": settings.max_model_len,
            "tensor_parallel_size": settings.tensor_parallel_size,
            "pipeline_parallel_size": 1,
            "quantization": settings.quantization,
            "enforce_eager": self.args.enforce_eager,
            "kv_cache_dtype": settings.kv_cache_dtype,
            "device_config": "cpu" if self.process.on_cpu else "hpu",
            "served_model_name": settings.model,
            "enable_prefix_caching": settings.enable_prefix_caching,
        }
        if self.model.pooling or "--runner=pooling" in settings.extra_args:
            config["pooler_config"] = "PoolerConfig(seq_pooling_type='LAST')"
        version = versions(self.options)["vllm"].partition("+")[0]
        listed = ", ".join(f"{name}={value}" for name, value in config.items())
        place = "core.py:121" if log.v1 else "llm_engine.py:176"
        log.info(place, f"Initializing {kind} LLM engine (v{version}) with config: {listed}")

    def _check_start(self):
        launch = self.launch
        print(f" PT_HPU_LAZY_MODE = {int(launch.law.lazy)}", file=sys.stderr)
        if launch.is_plugin:
            self._list_features()
        self.slicing.check_start()
        collectives = truthy(os.environ.get("PT_HPU_ENABLE_LAZY_COLLECTIVES", ""))
        needs_them = not launch.is_plugin and launch.minor <= 19 and launch.law.lazy and launch.law.cards > 1
        if needs_them and not collectives:
            cause = "collective nonSFG is not supported during hpu graph capturing"
            raise EngineFailure("crash", f"RuntimeError: {cause}")

    def _list_features(self):
        launch = self.launch
        user_flags = {name: value for name, value in launch.env.items() if "BUCKET" in name}
        if launch.candidate.bucket_list:
            user_flags["VLLM_BUCKETING_FROM_FILE"] = os.environ["VLLM_BUCKETING_FROM_FILE"]
        sections = {
            "Environment": {"hw": self.options.device, "bridge_mode": "lazy" if launch.law.lazy else "eager"},
            "Features": {"skip_warmup": launch.skips_warmup, "use_contiguous_pa": launch.plan.contiguous_pa},
            "User flags": user_flags,
        }
        if launch.minor >= 30:
            sections["Environment"]["enable_prefix_caching"] = self.settings.enable_prefix_caching
            sections["Features"]["enable_fsdpa_q_tiling"] = truthy(
                launch.env.get("VLLM_HPU_FSDPA_Q_TILE_ENABLE", "")
            )
        if launch.minor >= 33:
            added = ("wna16_native_int4_moe", "mamba_split_prefill_graph", "prefer_128_kernel_blocks")
            sections["Features"] |= dict.fromkeys(added, False)
        for title, values in sections.items():
            if values:
                self.log.info("runtime.py:28", f"{title}:")
            for name, value in values.items():
                self.log.info("runtime.py:32", f"    {name}: {value}")

    def _start_on_cpu(self):
        self.log.info("cpu_model_runner.py:131", f"Starting to load model {self.args.model}...")
        self._trouble("loading")
        tokens = self.launch.kv_blocks * self.settings.block_size
        self.log.info("kv_cache_utils.py:2235", f"GPU KV cache size: {tokens:,} tokens")
        self._trouble("warm-up")
        self.log.info("core.py:355", "init engine (profile, create kv cache, warmup model) took 3.04 s")

    def _trouble(self, stage):
        if stage == "loading":
            if "silent_busy" in self.faults:
                spin(self.faults["silent_busy"].seconds)
            if "kv_cache_too_small" in self.faults:
                raise self.launch.cache_too_small(1)
        elif "hang" in self.faults:
            hang()
        elif "out_of_memory" in self.faults:
            raise out_of_memory(7.5)
        elif "crash" in self.faults:
            raise EngineFailure("crash", _CRASH)
