"""Buckets hold chunks of prompts."""

from autotune.engine.bucketing.families.base import BucketingFamily


class Chunked(BucketingFamily):
    has_context_range = True
    enforces_token_budget = True
    lists_blocks_above_cache = True
