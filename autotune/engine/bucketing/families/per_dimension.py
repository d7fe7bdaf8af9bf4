"""Each dimension is padded on its own."""

from autotune.engine.bucketing.families.base import BucketingFamily


class PerDimension(BucketingFamily):
    pads_each_dimension = True
    obeys_exp_limit = True
    has_contexts = False
