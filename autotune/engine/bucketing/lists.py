"""Whether a prompt bucket passes the release's filters."""

from autotune.core.candidate import Bucket
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.inputs import BucketInputs


def keeps_prompt(inputs: BucketInputs, bucket: Bucket) -> bool:
    return family_of(inputs.release).keeps_prompt(inputs, bucket)
