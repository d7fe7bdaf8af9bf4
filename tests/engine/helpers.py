from autotune.core.candidate import Candidate
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.checks.plan import check_plan
from autotune.engine.settings import default_settings
from tests.support import autotune


def candidate(engine="plugin-0.26", env=None, buckets=None, *, length=4096, args=(), **settings):
    settings = default_settings(engine, max_model_len=length, extra_args=tuple(args), **settings)
    env = {name: str(value) for name, value in (env or {}).items()}
    return Candidate(settings=settings, env=env, bucket_list=buckets and tuple(buckets))


def plan(*args, cache=4096, **settings):
    return plan_buckets(candidate(*args, **settings), cache)


def ranges(**dimensions):
    fields = ("MIN", "STEP", "MAX", "PAD_MAX", "PAD_PERCENT")
    return {
        f"VLLM_{name.upper()}_BUCKET_{field}": value
        for name, values in dimensions.items()
        for field, value in zip(fields, values, strict=False)
        if value is not None
    }


def linear(**dimensions):
    return {"VLLM_EXPONENTIAL_BUCKETING": "false", **ranges(**dimensions)}


def findings(checked, **options):
    return {finding.code: finding for finding in check_plan(checked, **options)}


def errors(checked, **options):
    return [finding for finding in check_plan(checked, **options) if finding.severity == "error"]


def env_flags(env):
    return [f"--env={name}={value}" for name, value in env.items()]


def buckets(*args, engine="plugin-0.26", env=None):
    """The command, on 4,096 blocks and tokens unless later arguments say otherwise."""
    usual = ("--engine", engine, "--device", "gaudi3", "--kv-blocks", 4096, "--max-model-len", 4096)
    return autotune("buckets", "--json", *usual, *env_flags(env or {}), *args)


def said(ran):
    return {
        finding["code"]: " ".join([finding["message"], *finding["evidence"], finding["fix"]])
        for finding in ran.json["findings"]
    }
