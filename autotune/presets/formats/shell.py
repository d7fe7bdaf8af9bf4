"""A file for bash to source. It starts nothing and never exits, as that would end the user's shell."""

from autotune.engine.variables import FROM_FILE
from autotune.presets.overrides import switches_to_clear
from autotune.presets.preset import Preset
from autotune.presets.quoting import shell_lines, shell_word
from autotune.presets.recipe_cache import HOST_ROOT, with_key

END_OF_BUCKETS = "AUTOTUNE_BUCKETS"
ARGUMENTS = "AUTOTUNE_SERVE_ARGS"
_NAMES_PER_LINE = 3  # keeps the lines about as wide as the header

_CLEAR_RANGES = """\
# Inherited variables that would override this preset.
for _autotune_name in "${!VLLM_@}"; do
  case $_autotune_name in *_BUCKET_*) unset "$_autotune_name" ;; esac
done
unset _autotune_name
"""
# If no file can be made, the variable names none, so the engine stops rather than use other buckets.
_WRITE_BUCKETS = f"""
{FROM_FILE}=$(mktemp "${{TMPDIR:-/tmp}}/autotune-buckets.XXXXXX") ||
  {FROM_FILE}=/dev/null/no-bucket-file
export {FROM_FILE}
command cat >| "${FROM_FILE}" <<'{END_OF_BUCKETS}' ||
{{buckets}}{END_OF_BUCKETS}
  echo "autotune: cannot write the bucket file. Set TMPDIR to a writable folder and source this again." >&2
"""
_REQUIRE = """\
  if [ -z "${{{name}:-}}" ]; then
    echo "autotune: the baseline had {name}. Export it, then source this again." >&2
    return 1
  fi
  export {name}
"""


def render(preset: Preset) -> dict[str, str]:
    env = with_key(preset.env, preset.key, HOST_ROOT)
    switches = switches_to_clear(env)
    rows = (switches[at : at + _NAMES_PER_LINE] for at in range(0, len(switches), _NAMES_PER_LINE))
    parts = [
        preset.heading(("Use", "source preset.sh && autotune_serve   # in bash; more vLLM flags may follow")),
        "\n" + _CLEAR_RANGES,
        *(f"unset {' '.join(row)}\n" for row in rows),
        "\n",
        *(f"export {name}={shell_word(value)}\n" for name, value in env.items()),
        _WRITE_BUCKETS.replace("{buckets}", preset.bucket_text) if preset.bucket_text else "",
        f"\n{ARGUMENTS}=(\n",
        *(f"  {line}\n" for line in [shell_word(preset.model), *shell_lines(preset.args)]),
        ")\n",
        _serve_function(preset.secrets.required),
    ]
    return {"preset.sh": "".join(parts)}


def _serve_function(required: tuple[str, ...]) -> str:
    serve = f'vllm serve "${{{ARGUMENTS}[@]}}" "$@"'
    if not required:
        return f"autotune_serve() {{ {serve}; }}\n"
    checks = "".join(_REQUIRE.format(name=name) for name in required)
    return f"autotune_serve() {{\n{checks}  {serve}\n}}\n"
