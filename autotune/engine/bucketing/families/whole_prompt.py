"""Buckets hold whole prompts."""

from autotune.engine.bucketing.families.base import BucketingFamily


class WholePrompt(BucketingFamily):
    contexts_need_caching = True
