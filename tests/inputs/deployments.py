import textwrap

from autotune.inputs.files.read import read_servers
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine

LLAMA = "meta-llama/Llama-3.1-8B-Instruct"
STEP = "VLLM_DECODE_BS_BUCKET_STEP"


def saved(folder, text, name="deployment"):
    (folder / name).write_text(textwrap.dedent(text))
    return str(folder / name)


def only_server(folder, text):
    (server,) = read_servers(saved(folder, text))
    assert server.problem is None
    return server


def setup_of(folder, text, **options):
    return resolve_engine(Options(env_file=saved(folder, text), kv_blocks=4000, **options))
