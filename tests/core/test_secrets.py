import json

import pytest

from autotune.core.errors import InputError
from autotune.core.secrets import fill_secrets, redact, secrets_named_in, split_secret_args, split_secret_env


def test_secrets_are_told_from_settings_that_only_sound_like_them():
    env = {"HF_TOKEN": "a", "VLLM_API_KEY": "b", "PROXY": "http://me:pw@host", "VLLM_MAX_TOKENS": "5"}
    assert split_secret_env(env)[0] == {"VLLM_MAX_TOKENS": "5"}


def test_secret_arguments_become_variables():
    args = ["--api-key", "one", "two", "--seed", "3", "--hf_token=three"]
    secrets = {"VLLM_API_KEY": "one", "SECRET_API_KEY": "two", "HF_TOKEN": "three"}
    assert split_secret_args(args) == (["--seed", "3"], secrets)


def test_redaction_spares_short_ordinary_words():
    text = f"key hunter22, flag true, hf_{'x' * 30}"
    assert redact(text, ["hunter22", "true"]) == "key [redacted], flag true, [redacted]"


PLANTED = "Zq7planted9"
HIDING_PLACES = [
    ["--otlp-traces-endpoint", f"https://me:{PLANTED}@collector:4317/v1"],
    [f"--otlp-traces-endpoint=https://collector/v1?a=1&access_token={PLANTED}&b=2"],
    ["--tokenizer", f"https://{PLANTED}@git.example/model"],
    ["--tokenizer", f"https://store.example/model?sv=1&sig={PLANTED}"],
    ["--tokenizer", f"s3://id:a/{PLANTED}@b@bucket/model"],
    ["--kv-transfer-config", json.dumps({"kv_connector": "X", "extra": {"url": f"redis://:{PLANTED}@r"}})],
    ["--kv-transfer-config", json.dumps({"extra": {"password": f'a "b" {PLANTED}', "accessKey": "other"}})],
    ["--kv-transfer-config", json.dumps({"extra": json.dumps({"token": PLANTED})})],
    ["--kv-tr", json.dumps({"api_keys": ["first", PLANTED]}, indent=2)],
    ["--additional-config", json.dumps({"headers": {"Authorization": f"Basic {PLANTED}"}})],
    ["--kv-transfer-config.kv_connector_extra_config.password", PLANTED],
    [f"--kv_transfer_config.extra.auth_token={PLANTED}"],
    ["--lora-modules", "a=/a", f"b=https://me:{PLANTED}@host/b"],
]


@pytest.mark.parametrize("args", HIDING_PLACES)
def test_an_argument_is_kept_without_its_secret_and_an_engine_gets_it_whole(args):
    kept, secrets = split_secret_args(args)
    assert PLANTED not in " ".join(kept) + redact(" ".join(args).replace("\n", "")) + redact(
        repr(args[-1:]), secrets.values()
    )
    assert secrets_named_in(kept) == list(secrets) and fill_secrets(kept, secrets) == args
    assert split_secret_args(kept) == (kept, {}) and [redact(word) for word in kept] == kept
    assert redact(" ".join(kept)) == " ".join(kept)


@pytest.mark.parametrize("flag", ["--api-k", "--api_key", "--api", "--hf-tok"])
def test_an_abbreviated_flag_is_as_secret_and_takes_no_other_flag_along(flag):
    kept, secrets = split_secret_args([flag, PLANTED, "-tp", "2"])
    assert (kept, list(secrets.values())) == (["-tp", "2"], [PLANTED])


@pytest.mark.parametrize(
    "value",
    [
        f"redis://:{PLANTED}@r",
        f"https://h/?key={PLANTED}",
        f'{{"secret": "{PLANTED}"}}',
        f"a=1;Pwd={PLANTED}",
    ],
)
def test_any_variable_can_hold_a_secret_which_an_engine_may_print_alone(value):
    assert split_secret_env({"VLLM_REMOTE": value})[0] == {}
    assert redact(f"cannot log in with {PLANTED}", [value]) == "cannot log in with [redacted]"


def test_look_alikes_stay():
    env = {
        "VLLM_MAX_TOKENS": "5",
        "TOKENIZERS_PARALLELISM": "false",
        "VLLM_TOKEN_BUDGET": "8192",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "HF_TOKEN_PATH": "/run/token",
        "HF_ENDPOINT": "http://mirror:8080/a@b",
    }
    args = [
        *("--max-num-batched-tokens", "8192", "--tokenizer", "org/name", "--ssl-keyfile", "/k.pem"),
        *("--hf-overrides", '{"eos_token": "</s>", "pad_token_id": 0}', "--api-server-count", "2"),
        *("-cc", '{"pass_config": {"fuse": true}}', "--return-tokens-as-token-ids", "--trust-remote-code"),
    ]
    assert split_secret_env(env) == (env, {}) and split_secret_args(args) == (args, {})
    for line in (
        "Time to first token: 12.5",
        "api_key=None, hf_token=True",
        "Give --api-key or set HF_TOKEN.",
    ):
        assert redact(line) == line


def test_a_secret_that_was_not_given_again_comes_from_the_shell_or_is_asked_for(monkeypatch):
    kept, _ = split_secret_args(["--x.password", PLANTED])
    with pytest.raises(InputError, match="SECRET_X_PASSWORD"):
        fill_secrets(kept, {})
    monkeypatch.setenv("SECRET_X_PASSWORD", "again")
    assert fill_secrets(kept, {}) == ["--x.password", "again"]


def test_names_within_a_secret_are_not_read_again():
    assert redact("key=" * 2000) == "key=[redacted]"


@pytest.mark.parametrize(
    "text",
    [
        r'{"u": "redis:\/\/:PLANTED@h"}',
        "Basic PLANTEDaGVsbG86d28=",
        "https://hooks.slack.com/services/T0/B0/PLANTED0000000000",
    ],
)
def test_an_escaped_url_a_basic_login_and_a_webhook_are_secrets(text):
    assert "PLANTED" not in redact(text)
    assert redact("Basic configuration") == "Basic configuration"
