"""What every bucketing family answers."""


class BucketingFamily:
    pads_each_dimension = False  # by its own minimum and step, instead of looking the shape up in the list
    obeys_exp_limit = False  # VLLM_*_BUCKET_LIMIT sets how many values exp gives
    has_contexts = True  # prompt buckets can have context blocks
    has_context_range = False  # PROMPT_QUERY and PROMPT_CTX, instead of PROMPT_SEQ alone
    contexts_need_caching = False  # they are listed only with prefix caching
    enforces_token_budget = False  # no prompt bucket above it is ever listed
    lists_blocks_above_cache = False  # a decode bucket is not cut to the cache size
