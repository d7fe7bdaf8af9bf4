"""A preset as JSON, for the user's own deployment tools."""

import json

from autotune.engine.variables import FROM_FILE
from autotune.presets.header import MARK, VERSION
from autotune.presets.left_out import left_out_of
from autotune.presets.preset import Preset
from autotune.presets.recipe_cache import HOST_ROOT, with_key


def render(preset: Preset) -> dict[str, str]:
    env = with_key(preset.env, preset.key, HOST_ROOT)
    if preset.bucket_files():
        env[FROM_FILE] = preset.bucket_path("json")
    settings, config = preset.candidate.settings, preset.config
    document = {
        "format": MARK,
        "version": VERSION,
        "pick": preset.pick,
        "config": preset.key,
        "model": preset.model,
        "engine": settings.engine,
        "device": settings.device,
        "workload": preset.study.spec.workload.name,
        "source": config.result.source,
        "header": [f"{label}: {text}" for label, text in preset.header],
        "env": env,
        "engine_args": preset.args,
        "command": preset.command,
        "secrets": preset.secrets.of_baseline,
        "required_secrets": preset.secrets.required,
        "left_out": left_out_of(preset.study, preset.candidate),
        "bucket_file": preset.bucket_text and {"variable": FROM_FILE, "text": preset.bucket_text},
        "result": config.result.model_dump(
            mode="json", exclude={"env", "engine_args", "bucket_lists", "loads"}
        ),
        "gain": config.gain,
        "worst_case": config.worst_case,
        "verification": preset.study.verification(preset.candidate),
    }
    text = json.dumps(document, indent=2, default=lambda record: record.model_dump(mode="json"))
    return {"preset.json": text + "\n", **preset.bucket_files()}
