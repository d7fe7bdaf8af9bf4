"""What a model's family changes in the stand-in engine. Worked out here, apart from the product's rules."""

from autotune.engine.flags import flag_value
from autotune.engine.variables import truthy


class Family:
    """`page` is the scheduler's block in tokens, and `unit` the block that buckets count."""

    def __init__(self, model, candidate):
        settings, args = candidate.settings, candidate.settings.extra_args
        self.page = self.unit = settings.block_size
        self.state_groups = self.window = self.chunk = 0
        self.compact = False
        self.pooling = model.pooling or flag_value(args, "--runner") == "pooling"
        self.encoder = not model.cached_layers
        self.whole_prompts = self.encoder or "--no-enable-chunked-prefill" in args
        self.tower = model.tower is not None and "--language-model-only" not in args
        self.delta_net = bool(model.recurrent) and model.recurrent.kind == "gated_delta_net"
        element = 1 if settings.kv_cache_dtype.startswith("fp8") else 2
        self.token_bytes = model.kv_bytes_per_token(settings.tensor_parallel_size, element)
        self.state_bytes = model.state_bytes_per_sequence(settings.tensor_parallel_size)
        if not settings.engine.startswith("plugin"):
            return
        if model.recurrent:
            self._hold_states(model, candidate)
        elif (local := model.local_attention) and not self.pooling:
            if local.kind == "chunked_attention":
                self.chunk = local.chunk // self.unit
            else:
                self.window = local.window // self.unit + (model.model_type == "gpt_oss")

    def _hold_states(self, model, candidate):
        """A page of one attention layer must hold one recurrent layer's state."""
        settings, layers = candidate.settings, model.recurrent.count
        caching, granite = settings.enable_prefix_caching, model.model_type == "granitemoehybrid"
        tokens = (self.state_bytes / layers) / (self.token_bytes / model.cached_layers)
        step = (256 if caching else 16) if granite else 128
        self.page = int(-(-tokens // step) * step)
        self.unit = self.page if granite or self.page == 768 else 128
        self.state_groups = -(-layers // model.cached_layers)
        by_default = not (caching and int(settings.engine.rpartition(".")[2]) >= 30)
        self.compact = self.delta_net and truthy(candidate.env.get("VLLM_COMPACT_GDN", str(by_default)))

    @property
    def page_bytes(self):
        """What one of the scheduler's blocks takes of the budget. A compact state lies outside it."""
        state = self.state_bytes / self.state_groups if self.state_groups and not self.compact else 0
        return self.page * self.token_bytes + state

    def pages_for(self, tokens):
        return -(-tokens // self.page) + self.state_groups
