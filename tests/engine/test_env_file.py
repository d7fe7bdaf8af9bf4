import json

import pytest

from autotune.core.errors import InputError
from autotune.inputs.files.read import read_config_file
from tests.engine.helpers import buckets

ENV = {"VLLM_SKIP_WARMUP": "false", "VLLM_DECODE_BS_BUCKET_STEP": "32"}
PLAIN = "".join(f"{name}={value}\n" for name, value in ENV.items())
# Laid out like the script that Intel's image writes.
START_SCRIPT = r"""#!/bin/bash
export MODEL=some/model
export MAX_MODEL_LEN=4352
export MAX_NUM_SEQS=64
export PT_HPU_LAZY_MODE=1
export VLLM_CONTIGUOUS_PA=True
export VLLM_EXPONENTIAL_BUCKETING=False
export VLLM_DECODE_BS_BUCKET_STEP=16
if [ $PT_HPU_LAZY_MODE -eq 0 ]; then
    export PT_HPU_ENABLE_EAGER_CACHE=true
fi
if [ "$VLLM_CONTIGUOUS_PA" = "True" ]; then # a comment
    EXTRA_ARGS+=" --no-enable-prefix-caching"
fi
printf "\nvllm serve $MODEL --max-num-seqs 1 \
$EXTRA_ARGS"
vllm serve $MODEL \
    --max-model-len $MAX_MODEL_LEN \
    --download_dir $HF_HOME \
    --max-num-seqs $MAX_NUM_SEQS \
    ${EXTRA_ARGS} \
2>&1 | tr '\r' '\n' | tee -a server.log
"""


@pytest.fixture
def read(tmp_path):
    def saved_and_read(content):
        (tmp_path / "env").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config_file(tmp_path / "env")

    return saved_and_read


@pytest.mark.parametrize(
    "line",
    [
        "export {}={}",
        '  export {}="{}"  # why',
        "{} = '{}' ",
        "{}=\u201c{}\u201d",
        "{0}=${{{0}:-{1}}};",
        'declare -x {}="{}"',
        "$env:{} = '{}'",
        "set {}={}",
        "setenv {} {}",
        "ENV {}={}",
        'Environment="{}={}"',
        "      - {}={}",
        '  {}: "{}"',
        "- name: {}\n  value: '{}'",
        "{}\t{}",
        "{0}=0\n{0}={1}\n#{0}=1",
    ],
)
def test_every_way_of_writing_a_variable_reads_the_same(read, line):
    assert read("\n".join(line.format(*pair) for pair in ENV.items())).env == ENV


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\0"),
        ("# caf\xe9, don't edit\n" + PLAIN).encode("cp1252"),
        json.dumps(ENV),
        f"docker run {' '.join(f'-e {line}' for line in PLAIN.split())} image --model m",
        f"{' '.join(PLAIN.split())} vllm serve m",
        PLAIN + "VLLM_DEFRAG=1\nunset VLLM_DEFRAG\nPATH=/bin\n",
    ],
)
def test_every_way_of_saving_the_file_reads_the_same(read, content):
    assert read(content).env == ENV


def test_a_start_script_gives_its_variables_and_the_arguments_of_the_branch_taken(read, tmp_path):
    file = read(START_SCRIPT)
    assert (file.settings.pop("model"), file.notes) == ("some/model", [])
    assert file.settings == {"max_model_len": 4352, "max_num_seqs": 64, "enable_prefix_caching": False}
    assert "PT_HPU_ENABLE_EAGER_CACHE" not in file.env
    document = buckets("--env-file", tmp_path / "env").json
    assert (document["strategy"], document["contiguous_pa"]) == ("lin", True)
    assert sorted({bucket[0] for bucket in document["decode"]}) == [1, 2, 4, 8, 16, 32, 48, 64]


def test_the_input_of_intels_entrypoint_is_not_taken_for_its_output(read):
    file = read('MODEL=some/model\nMAX_NUM_SEQS=64\nEXTRA_ARGS="--enable-lora"\n')
    assert file.settings == {"model": "some/model", "max_num_seqs": 64, "extra_args": ("--enable-lora",)}
    assert "DRY_RUN=1" in file.notes[0]


def test_an_empty_file_is_said_to_be_empty(read):
    assert "is empty" in read("\n").notes[0]


def test_nothing_in_the_file_is_run(read, tmp_path):
    file = read(f"touch {tmp_path}/ran\nVLLM_NOTE=$(touch {tmp_path}/ran)\n{PLAIN}")
    assert (file.env, file.unresolved) == (ENV, {"VLLM_NOTE": "$(touch ...)"})
    assert not (tmp_path / "ran").exists()


def test_a_bucket_file_is_found_beside_the_env_file_or_in_the_script(read, tmp_path):
    (tmp_path / "list.txt").write_text("(1, 128, 0)\n")
    named = "export VLLM_BUCKETING_FROM_FILE=/in/the/container/list.txt\n"
    assert read(named).bucket_text == "(1, 128, 0)\n"
    assert (
        read(f"cat > /in/the/container/list.txt <<'E'\n(1, 256, 0)\nE\n{named}").bucket_text
        == "(1, 256, 0)\n"
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('A=1\nVLLM_SKIP_WARMUP="true\n', "Line 2"),
        ("A=1\nVLLM_SKIP_WARMUP true\n", "Line 2"),
        ("if grep -q x y; then\nexport VLLM_SKIP_WARMUP=true\nfi\n", "condition"),
        ("Dear colleague\n", "sets no variable"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content)
