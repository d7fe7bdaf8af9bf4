import pytest

from autotune.core.errors import InputError
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine
from tests.support import ROOT

LOG = ROOT / "studies" / "example-server.log"
LOGGED_BLOCKS = 4592
LOGGED_MODEL = "meta-llama/Llama-3.1-8B-Instruct"
LARGE = "meta-llama/Llama-3.1-70B-Instruct"
RESERVE = "VLLM_GRAPH_RESERVED_MEM"


def setup_of(log=LOG, **options):
    return resolve_engine(Options(from_log=str(log), **options))


def dropped(setup):
    return [note.fields for note in setup.notes if note.code == "logged_cache_dropped"]


def renamed(tmp_path, name):
    (tmp_path / "log").write_text(LOG.read_text().replace(LOGGED_MODEL, name))
    return tmp_path / "log"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tensor_parallel_size": 4}, "--tensor-parallel-size"),
        ({"engine_args": ["-tp", "4"]}, "--tensor-parallel-size"),
        ({"model": "Qwen/Qwen2.5-7B-Instruct"}, "--model"),
        ({"device": "gaudi2"}, "--device"),
        ({"dtype": "float32"}, "--dtype"),
        ({"quantization": "inc"}, "--quantization"),
        ({"env": {"QUANT_CONFIG": "/fp8.json"}}, "--quantization"),
        ({"kv_cache_dtype": "fp8_inc"}, "--kv-cache-dtype"),
        ({"block_size": 256}, "--block-size"),
        ({"gpu_memory_utilization": 0.5}, "--gpu-memory-utilization"),
        ({"env": {RESERVE: "0.1"}}, RESERVE),
        ({"engine_args": ["--enforce-eager"]}, RESERVE),
        ({"engine_args": ["--num-gpu-blocks-override", "900"]}, "--num-gpu-blocks-override"),
        ({"engine": "fork-1.21"}, "profile run"),
    ],
)
def test_whatever_sizes_the_cache_has_it_predicted(options, named):
    setup = setup_of(**options)
    assert setup.candidate.settings.kv_blocks is None
    assert setup.kv_blocks != LOGGED_BLOCKS
    assert named in dropped(setup)[0]["changed"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": LOGGED_MODEL, "tensor_parallel_size": 1, "device": "Gaudi3", "dtype": "auto"},
        {"env": {RESERVE: "0.30", "VLLM_DECODE_BS_BUCKET_STEP": "8"}},
        {"max_num_seqs": [64], "engine_args": ["--port", "1"]},
        {"tensor_parallel_size": 4, "kv_blocks": LOGGED_BLOCKS},
    ],
)
def test_the_cache_size_holds_otherwise(options):
    setup = setup_of(**options)
    assert (setup.candidate.settings.kv_blocks, dropped(setup)) == (LOGGED_BLOCKS, [])


def test_a_file_or_a_named_config_changes_it_as_a_flag_does(tmp_path):
    (tmp_path / "env").write_text(f"{RESERVE}=0.5\n")
    assert setup_of(env_file=str(tmp_path / "env")).kv_blocks < LOGGED_BLOCKS
    setup = setup_of()
    assert setup.named_config("same", {"VLLM_DEFRAG": "1"}).settings.kv_blocks == LOGGED_BLOCKS
    assert setup.named_config("roomy", {RESERVE: "0.5"}).settings.kv_blocks is None
    assert [fields["config"] for fields in dropped(setup)] == ["config roomy"]


def test_a_large_model_on_small_cards_gets_a_cache_that_they_hold():
    setup = setup_of(model=LARGE, device="gaudi2", tensor_parallel_size=2)
    memory = setup.predictor.memory(setup.candidate)
    assert memory.weights + memory.kv_cache < memory.total


def test_a_folder_in_the_log_is_the_named_model_if_the_cache_suits_it(tmp_path):
    log = renamed(tmp_path, "/mnt/models")
    assert setup_of(log, model=LOGGED_MODEL).candidate.settings.kv_blocks == LOGGED_BLOCKS
    assert setup_of(log, model="Qwen/Qwen2.5-7B-Instruct").candidate.settings.kv_blocks is None


def test_without_the_model_a_changed_cache_is_asked_for(tmp_path):
    with pytest.raises(InputError, match=f"--kv-blocks {LOGGED_BLOCKS}"):
        setup_of(renamed(tmp_path, "/mnt/models"), tensor_parallel_size=4)
