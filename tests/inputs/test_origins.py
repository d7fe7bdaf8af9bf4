import pytest

from autotune.inputs.files.env_file import parse_env
from autotune.inputs.files.read import read_config_file
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve_engine
from tests.support import ROOT

STEP = "VLLM_DECODE_BS_BUCKET_STEP"
POD = f"""apiVersion: v1
spec:
  containers:
  - args: [serve, a/b, --max-num-seqs, 64]
    env:
    - {{name: {STEP}, value: '8'}}
"""


@pytest.mark.parametrize(
    ("text", "step", "seqs"),
    [
        (f"# caf\xe9\nexport {STEP}='8'\nvllm serve a/b \\\n --max-num-seqs 64\n", f"{STEP}='8'", "64"),
        (f"N=64\ndocker run -e {STEP}=8 i --model a/b --max-num-seqs=$N", f"{STEP}=8", "--max-num-seqs=$N"),
        (f"cat <<E\n\xe9\nE\nsetenv {STEP} 8\nMAX_NUM_SEQS=64\n", f"setenv {STEP} 8", "MAX_NUM_SEQS=64"),
        (POD, "'8'", "64"),
        (
            "```\nservices:\n  a:\n    command: serve a/b --max-num-seqs 64\n"
            f"    environment:\n      {STEP}: 8\n```",
            "8",
            "64",
        ),
        (f'{{"env": {{"{STEP}": "8"}},\n"engine_args": ["--max-num-seqs", "64"]}}', '"8"', '"64"'),
    ],
)
def test_a_value_knows_its_place_in_its_file(tmp_path, text, step, seqs):
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    found = read_config_file(tmp_path / "file")
    assert (found.env[STEP], found.settings["max_num_seqs"]) == ("8", 64)
    for name, written in ((STEP, step), ("max_num_seqs", seqs)):
        origin = found.origins[name]
        assert text[slice(*origin.span)] == written
        assert (origin.path, origin.line) == (str(tmp_path / "file"), text[: origin.span[0]].count("\n") + 1)


def test_the_last_source_gives_the_value_and_its_origin(tmp_path):
    (tmp_path / "env").write_text("vllm serve --max-num-seqs 64 --max-model-len 4096\n")
    log = str(ROOT / "studies" / "example-server.log")
    setup = resolve_engine(Options(from_log=log, env_file=str(tmp_path / "env"), max_num_seqs=[32]))
    found = {
        name: (getattr(setup.candidate.settings, name), setup.inputs.origin(name).kind)
        for name in ("max_num_seqs", "max_model_len", "block_size", "quantization")
    }
    assert list(found.values()) == [(32, "flag"), (4096, "file"), (128, "log"), (None, "default")]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("B=1 C=2\nA=3\nvllm serve m", "3"),
        ("A=${B:-${C:-8}}", "8"),
        ('B=1\nA="$B  ${B} \\$B $(x) "', "1  1 $B $(x ...) "),
        ("A=$((2 * 4))", "8"),
        ("cat > f <<E ||\nit's\nA=2\nE\n true\nA+=1", "1"),
        ("Use `this\nA=1\nnot that`", "1"),
        (r"A=C:\models\x.json", r"C:\models\x.json"),
    ],
)
def test_a_word_ends_where_the_shell_ends_it(text, value):
    assert parse_env(text)["A"] == value
