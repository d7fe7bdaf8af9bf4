from autotune.core.secrets import redact, split_secret_args, split_secret_env


def test_secrets_are_told_from_settings_that_only_sound_like_them():
    env = {"HF_TOKEN": "a", "VLLM_API_KEY": "b", "PROXY": "http://me:pw@host", "VLLM_MAX_TOKENS": "5"}
    assert split_secret_env(env)[0] == {"VLLM_MAX_TOKENS": "5"}


def test_secret_arguments_become_variables():
    args = ["--api-key", "one", "two", "--seed", "3", "--hf_token=three"]
    assert split_secret_args(args) == (["--seed", "3"], {"VLLM_API_KEY": "one", "HF_TOKEN": "three"})


def test_redaction_spares_short_ordinary_words():
    text = f"key hunter22, flag true, hf_{'x' * 30}"
    assert redact(text, ["hunter22", "true"]) == "key [redacted], flag true, [redacted]"
