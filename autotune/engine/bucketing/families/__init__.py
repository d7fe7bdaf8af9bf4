"""The three generations of the engine's bucketing code. A release's row names its own."""

from autotune.engine.bucketing.families.base import BucketingFamily
from autotune.engine.bucketing.families.chunked import Chunked
from autotune.engine.bucketing.families.per_dimension import PerDimension
from autotune.engine.bucketing.families.whole_prompt import WholePrompt
from autotune.engine.releases import Release

CHUNKED = Chunked()
_FAMILIES = {"per_dimension": PerDimension(), "whole_prompt": WholePrompt(), "chunked": CHUNKED}


def family_of(release: Release) -> BucketingFamily:
    return _FAMILIES[release.bucketing]
