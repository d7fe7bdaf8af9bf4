"""Any pick's buckets as a bucket file, also where ranges made them."""

from autotune.core.candidate import Bucket
from autotune.core.errors import InputError
from autotune.engine.bucketing.bucket_file import format_bucket_file
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.variables import FROM_FILE
from autotune.presets.preset import BUCKET_FILE, Preset, ascii_only
from autotune.presets.quoting import shell_word


def buckets_of(preset: Preset) -> tuple[Bucket, ...]:
    if preset.bucket_text is not None:
        return preset.candidate.bucket_list or ()
    result = preset.config.result
    if result.bucket_lists and (result.bucket_lists.prompt or result.bucket_lists.decode):
        return result.bucket_lists.prompt + result.bucket_lists.decode
    if kv_blocks := result.kv_blocks or preset.candidate.settings.kv_blocks:
        plan = plan_buckets(preset.candidate, kv_blocks)
        return (*plan.prompt, *plan.decode)
    raise InputError(
        f"The buckets of {preset.pick} are not known, as it did not start ({result.status}).",
        "Export another pick, or list them with: autotune buckets --kv-blocks N",
    )


def render(preset: Preset) -> dict[str, str]:
    buckets = buckets_of(preset)
    env = preset.env
    if preset.release.reads_bucket_file:
        if preset.bucket_text is None:
            env = with_bucket_list(preset.candidate.but(env=env), buckets).env
        note = f"Name this file in {FROM_FILE}, and start the engine as below."
    else:
        note = f"{preset.release.id} reads no bucket file. The command below gives these buckets."
    assignments = "".join(f"{name}={shell_word(value, ascii_only=True)} " for name, value in env.items())
    heading = preset.heading(("Note", note), ("Use", assignments + preset.use_line))
    return {BUCKET_FILE: ascii_only(heading) + format_bucket_file(buckets)}
