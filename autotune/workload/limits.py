"""The largest inputs that are read. docs/workloads.md states them."""

MAX_TOKENS = 10_000_000  # in one prompt or output
MAX_BATCH_SIZE = 100_000  # far above any max_num_seqs, so a slip of the hand
MAX_REQUESTS = 30_000_000  # a week of Azure's 2024 conversation trace has 27 million
MAX_FILE_BYTES = 8 * 2**30  # that many requests as JSON records
MAX_DOCUMENT_CHARS = 256 * 2**20  # one line, one JSON document, or standard input
MAX_BLANK_LINES = 1_100_000  # beyond two for each other line; a spreadsheet has 1,048,576 rows
MAX_BLANK_CHARS = 64 * 2**20
