import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.inputs.files.read import read_config_file, read_servers
from autotune.inputs.files.script.arithmetic import calculate
from tests.inputs.deployments import LLAMA, STEP, only_server, saved, setup_of

needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
SERVE = "vllm serve a/b --max-num-seqs"
# Each gives the server a step of 8 and 48 sequences, in bash too.
SCRIPTS = [
    f"n=6\nexport {STEP}=$((n + 2))\n{SERVE} $(( $n * ${STEP} ))",
    f"n=1; ((n += 5)); let n=n*8\n{STEP}=$[2**3] {SERVE}=$n",
    f'n=`echo 48`; export {STEP}="$(echo 8)"\n{SERVE} $((n > 4 ? n : 4))',
    f'args=(--max-num-seqs 4)\nargs+=(\n --max_num_seqs 48 # last\n)\n{STEP}=8 vllm serve a/b "${{args[@]}}"',
    f'A="--max-num-seqs 48"; CMD="vllm serve a/b $A"; export {STEP}=8\n$CMD $MORE "$@"',
    f'export {STEP}=8\nCMD="{SERVE} 48"\neval "$CMD" > /dev/null 2>&1 &\nwait',
    f"start() {{\n local n=${{1:-2}}\n {STEP}=8 {SERVE} $n\n}}\nfunction idle {{ {SERVE} 1; }}\nstart 48",
    f'case "${{SIZE:-big}}" in\n small|tiny) n=1;;\n b*) n=48;;\n *) n=2;;\nesac\n{STEP}=8 {SERVE} $n',
    f'if [[ -n "$X" && 1 -lt 2 ]]; then n=1; elif ((2 > 1)); then n=48; else n=3; fi\n{STEP}=8 {SERVE} $n',
    f"n=0\nfor i in 1 2 3; do n=$((n + 16)); done\nset -a\n{STEP}=8\n{SERVE} $n",
    f"n=48\nwhile [ $# -gt 0 ]; do case $1 in -n) n=$2; shift;; esac; shift; done\n{STEP}=8 {SERVE} $n",
    f"export {STEP}=8\n(export {STEP}=1)\n{STEP}=2 true\nVLLM_DEFRAG=1\ncd . && {SERVE} 48 | true",
    f'export {STEP}=1\n[ -z "$X" ] && {STEP}=8 || {STEP}=2\n: "${{N:=48}}"\n{SERVE} "$N"\nexit\n{SERVE} 1',
    f'P=x/n48.txt; B=${{P##*/n}}; {STEP}=8; export {STEP}\necho "{SERVE} 1"\n{SERVE} '
    f"${{B%.txt}} ${{Y:+-tp 2}}",
    f"VLLM_DEFRAG=1 vllm bench serve --max-num-seqs 1\n{STEP}=8 \\\n{SERVE} \\\n 48\n# --max-num-seqs 2",
    f"declare -i n=16; n+=32\n{STEP}=8 {SERVE} $n",
    f"s=1,48; IFS=,; set -- $s\n{STEP}=8 {SERVE} ${{2:-1}}",
    f"export VLLM_DEFRAG=1; unset ${{!VLLM_@}}\n{STEP}=8 {SERVE} 48",
    f"n=8; export n=48 {STEP}=$n; export -n n\n{SERVE} $n \\\n `# why` \\\n --max-num-seqs $n",
]
WRAPPED = [
    f"bash <<E\nexport {STEP}=8\n{SERVE} 48\nE",
    f"docker run -e {STEP}=8 $DOCKER_OPTS i --model a/b --max-num-seqs 48",
    f"{STEP}=8 {SERVE} 48 --max-model-len 9 --max-model-len auto",
    f"nohup env -u VLLM_DEFRAG {STEP}=8 numactl -N 0 /opt/bin/{SERVE} 48 &",
    f"export {STEP}=8\nexec bash -lc 'cd /w; exec {SERVE} \"$1\"' - 48",
    f'tmux new -d -s a "{STEP}=8 {SERVE} 48"',
    f"export VLLM_DEFRAG=1\nsudo {STEP}=8 python3 -m vllm.entrypoints.openai.api_server "
    f"--model a/b --max-num-s 48",
    f"{STEP}=8 /start.sh a/b --max-num-seqs 48",
    f"export VLLM_DEFRAG=1 {STEP}=8\ndocker run --rm -it -e {STEP} -p 80:80 $OPTS -v "
    f"a:/b i --model a/b --max-num-seqs 48",
    f"podman run -d --name=s --env={STEP}=8 --entrypoint bash i -c 'n=48; {SERVE} $n'",
    f"docker run -d --name s -e {STEP}=8 i sleep 9\ndocker exec s {SERVE} 48",
    f"cat > run.sh <<'E'\n{STEP}=8 {SERVE} $1\nE\nbash run.sh 48",
    f"cat > c.yaml <<E\nmax_num_seqs: $((6 * 8))\nmodel: c/d\nE\n{STEP}=8 vllm serve a/b --config c.yaml",
]


@pytest.mark.parametrize("head", ["#!/bin/bash\n", ""])
@pytest.mark.parametrize("script", SCRIPTS + WRAPPED)
def test_a_script_is_read_as_the_shell_runs_it(tmp_path, head, script):
    inputs = only_server(tmp_path, head + script).inputs
    assert (inputs.env, inputs.settings) == ({STEP: "8"}, {"model": "a/b", "max_num_seqs": 48})


@needs_bash
@pytest.mark.parametrize("script", SCRIPTS)
def test_bash_agrees(tmp_path, script):
    stub = 'vllm() { [ "$1" = serve ] && printf "%s\\n" "${@:2}" > out; }\n'
    subprocess.run([shutil.which("bash"), "-c", stub + script], cwd=tmp_path, env={"PATH": ""}, timeout=10)
    assert (
        only_server(tmp_path, script.replace("$MORE", "")).arguments == (tmp_path / "out").read_text().split()
    )


@needs_bash
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.integers(1, 99).map(str),
        lambda term: st.tuples(term, st.sampled_from("+-*/%<"), term).map(
            lambda parts: f"({' '.join(parts)})"
        ),
    )
)
def test_arithmetic_is_the_shells(text):
    said = subprocess.run(["bash", "-c", f"echo $(({text}))"], capture_output=True, text=True).stdout
    assert calculate(text, str) == (int(said) if said else None)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            f"{SERVE} $(nproc)",
            r"Line 2 .*\$\(nproc \.\.\.\) open for --max-num-seqs.*Give --max-num-seqs VALUE",
        ),
        (f"{SERVE} $((USERS * 2))", "--env USERS=VALUE or --max-num-seqs VALUE"),
        (f"export {STEP}=$1\n{SERVE} 4", f"Give --env {STEP}=VALUE"),
        (f"n=1\nif grep -q a b; then n=2; fi\n{SERVE} $n", "condition"),
        (f"hl-smi && export {STEP}=8\n{SERVE} 4", "condition"),
        (f"f() {{ hl-smi || return; export {STEP}=8; }}\nf\n{SERVE} 4", "condition"),
        (f"n=(1 2); n[1]=3\n{SERVE} ${{n[1]}}", "an array"),
        (f"n=(1 2); unset 'n[1]'\n{SERVE} ${{n[1]:-3}}", "an array"),
        (f"read -ra n <<< '1 2'\n{SERVE} ${{n[1]:-3}}", "an array"),
        (f"export {STEP}=8\nfor v in $(compgen -e); do unset $v; done\n{SERVE} 4", f"open for {STEP}"),
        (f"n=1; : $((n += 2))\n{SERVE} $n", "open for --max-num-seqs"),
        (f"eval $(python sizes.py)\n{SERVE} 4", "runs text"),
        (f"export VLLM_DECODE_BS_BUCKET_{{MIN,STEP}}=4\n{SERVE} 4", "exports variables"),
        (f"read n\n{SERVE} $n", "leaves the result of read open"),
        (f"{SERVE} 4 $(cat flags)", "further arguments"),
        (f"source tuning.env\n{SERVE} 4", "tuning.env, which is not here"),
        (f"{SERVE} 4 --config gone.yaml", "gone.yaml, which is not here"),
        (f"{SERVE} 4 \\ \n -tp 2", "blanks after a backslash"),
        (f"{SERVE} 4\n{SERVE} 8", "2 vLLM servers: a/b:1, a/b:2"),
        (f"never() {{ {SERVE} 4; }}\n{STEP}=8", "no command that would start it"),
        ("vllm serve a/b --max-num 4", "--max-num may be"),
        ("f() { f; }; f", "nested too deeply"),
    ],
)
def test_what_shapes_buckets_is_never_guessed(tmp_path, script, message):
    with pytest.raises(InputError, match=message):
        read_config_file(saved(tmp_path, "#!/bin/bash\n" + script))


@pytest.mark.parametrize("stated", [{"env": {"USERS": "24"}}, {"max_num_seqs": [48]}])
def test_an_open_value_is_given_as_the_error_says(tmp_path, stated):
    setup = setup_of(tmp_path, f"vllm serve {LLAMA} --max-num-seqs $((USERS * 2))", **stated)
    assert setup.candidate.settings.max_num_seqs == 48


def test_other_open_values_are_named_and_never_become_text(tmp_path):
    script = "export HPU_MXFP4_NATIVE=1 LOGS=$HOME/x PATH=/b T=s3cr3t-s3cr3t HF_TOKEN=s3cr3t-s3cr3t\n"
    script += 'vllm serve a/b --port $PORT --api-key "$KEY" --trust-remote-code --served-model-name a b'
    inputs = only_server(tmp_path, script).inputs
    assert inputs.env == {"HPU_MXFP4_NATIVE": "1"}
    assert inputs.settings["extra_args"] == ("--trust-remote-code", "--served-model-name", "a", "b")
    assert inputs.unresolved == {"--port": "$PORT", "VLLM_API_KEY": "$KEY", "LOGS": "$HOME"}
    assert (inputs.secret_names, set(inputs.left_out)) == (("HF_TOKEN", "VLLM_API_KEY"), {"PATH", "T"})


@pytest.mark.parametrize(
    "text",
    [
        f'FROM x\nENV {STEP}=8\nCMD ["vllm", "serve", "a/b", "--max-num-seqs", "48"]',
        f'[Unit]\nDescription=It\'s vLLM\n[Service]\nEnvironment="{STEP}=8"\nExecStart=/bin/{SERVE} \\\n 48',
    ],
)
def test_a_dockerfile_or_a_unit_gives_its_command(tmp_path, text):
    inputs = only_server(tmp_path, text).inputs
    assert (inputs.env, inputs.settings) == ({STEP: "8"}, {"model": "a/b", "max_num_seqs": 48})


def test_files_beside_the_script_are_read(tmp_path):
    saved(tmp_path, f"export {STEP}=8\n", "tuning.env")
    saved(tmp_path, "(1, 128, 0)\n", "list.txt")
    script = 'HERE="$(cd "$(dirname "${BASH_SOURCE:-$0}")" && pwd)"\n. "$HERE/tuning.env"\n'
    inputs = only_server(tmp_path, script + f"VLLM_BUCKETING_FROM_FILE=$HERE/list.txt {SERVE} 4").inputs
    assert inputs.env == {STEP: "8", "VLLM_BUCKETING_FROM_FILE": str(tmp_path / "list.txt")}
    assert (inputs.bucket_text, inputs.origin(STEP).path) == ("(1, 128, 0)\n", str(tmp_path / "tuning.env"))


def test_a_server_knows_where_it_is_written(tmp_path):
    text = f"#!/bin/sh\nA=1 docker run -e {STEP}=8 image --model a/b > log\n"
    (server,) = read_servers(tmp_path / "unsaved", text)
    assert text[slice(*server.launch.span)] == f"A=1 docker run -e {STEP}=8 image --model a/b"
    assert text[server.launch.image_at :].startswith("image")
    assert text[slice(*server.assignments[0].statement)] == f"-e {STEP}=8"


@pytest.mark.parametrize(
    "script",
    [
        f"export {STEP}=8\nbash -c 'exec vllm serve \"$@\"' -- a/b --max-num-seqs 48",
        f'export {STEP}=8\nbash -c -- \'vllm serve "$0" "$@"\' a/b --max-num-seqs 48',
        f"set -e -a\n{STEP}=8\nset -eo pipefail -- 48\n{SERVE} $1",
        *(
            f"set -a\n. {name}\n{SERVE} 48"
            for name in ("profiles/secondary.env", "/etc/default/secondary.env")
        ),
        f'D=/x\nexport $(grep -v "^#" "$D/secondary.env" | xargs)\n{SERVE} 48',
        f'FROM i\nARG S=8\nENTRYPOINT ["vllm", "serve", "a/b", "--max-num-seqs", "1"]\n'
        f'CMD ["--port", "1", \\\n  "--max-num-seqs", "48"]\nENV {STEP}=$S',
    ],
)
def test_no_part_of_a_command_or_its_variables_is_passed_over(script, tmp_path):
    (tmp_path / "secondary.env").write_text(f"# buckets\n{STEP}=8\n")
    (tmp_path / "start").write_text(script)
    inputs = read_config_file(tmp_path / "start")
    assert (inputs.settings["model"], inputs.settings["max_num_seqs"], inputs.env) == ("a/b", 48, {STEP: "8"})


def test_an_export_of_only_some_lines_is_not_taken_for_all(tmp_path):
    (tmp_path / "all.env").write_text(f"{STEP}=8\n")
    with pytest.raises(InputError, match="cannot be worked out"):
        read_servers(tmp_path / "s.sh", f"export $(grep PROMPT all.env)\n{SERVE} 48")


@pytest.mark.parametrize(
    ("names", "variable"),
    [("$A", {"--served-model-name": "A"}), ("$A b", {}), ("a b ${C}-1", {}), ("x$A", {})],
)
def test_a_list_with_an_open_item_is_left_out_whole(names, variable):
    (server,) = read_servers("s.sh", f"vllm serve a/b --port 1 --served-model-name {names} --seed 2")
    assert server.inputs.settings["extra_args"] == ("--port", "1", "--seed", "2")
    assert (list(server.inputs.unresolved), server.inputs.open_arguments) == (
        ["--served-model-name"],
        variable,
    )
