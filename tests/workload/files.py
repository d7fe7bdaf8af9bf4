from autotune.workload.load import load_workload


def load(folder, content, **columns):
    path = folder / "trace"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_workload(path, columns=columns)


def lengths(workload):
    return list(zip(workload.prompt_tokens.tolist(), workload.output_tokens.tolist(), strict=True))


def chunks(workload):
    offsets, ids = workload.prefixes.offsets, workload.prefixes.ids
    return [ids[offsets[at] : offsets[at + 1]].tolist() for at in range(len(workload))]
