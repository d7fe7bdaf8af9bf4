"""The largest inputs that are read. docs/workloads.md states them."""

MAX_TOKENS = 10_000_000  # in one prompt or output
MAX_BATCH_SIZE = 100_000
MAX_REQUESTS = 30_000_000
MAX_FILE_BYTES = 8 * 2**30
MAX_DOCUMENT_CHARS = 256 * 2**20  # one line, one JSON document, or standard input
