"""The KV cache's blocks: which are free, which are shared, and which still hold a known prefix."""

import heapq
from collections import OrderedDict, deque


class BlockPool:
    """`reuse` names the free block that is taken next: "oldest", "newest", "lowest" or "highest"."""

    def __init__(self, size, reuse):
        self.reuse = reuse
        ids = range(size - 1, 0, -1) if reuse == "highest" else range(1, size)
        self.blank = list(ids) if reuse == "lowest" else deque(ids)
        self.idle = OrderedDict()  # free blocks that hold a prefix, the first to be evicted first
        self.users = [0] * size
        self.in_use = bytearray(size)
        self.block_of = {}
        self.key_of = {}
        self.size = size

    @property
    def free(self):
        return len(self.blank) + len(self.idle)

    @property
    def highest(self):
        return self.in_use.rfind(1)

    def take(self):
        if not self.blank:
            block, _ = self.idle.popitem(last=False)
            del self.block_of[self.key_of.pop(block)]
        else:
            block = heapq.heappop(self.blank) if self.reuse == "lowest" else self.blank.popleft()
        self.users[block] = self.in_use[block] = 1
        return block

    def give_back(self, table):
        for block in table if self.reuse in ("newest", "highest") else reversed(table):
            self.users[block] -= 1
            if not self.users[block] and block not in self.key_of:
                self.in_use[block] = 0
                self._add_blank(block)
        if self.key_of:
            for block in reversed(table):
                if not self.users[block] and block in self.key_of:
                    self.in_use[block] = 0
                    self.idle[block] = None

    def cached(self, keys):
        """The blocks that hold the longest known start of a prompt."""
        hits = []
        for key in keys:
            if key not in self.block_of:
                break
            hits.append(self.block_of[key])
        return hits

    def share(self, blocks):
        for block in blocks:
            self.idle.pop(block, None)
            self.users[block] += 1
            self.in_use[block] = 1

    def remember(self, keys, blocks):
        for key, block in zip(keys, blocks, strict=False):
            if key not in self.block_of and block not in self.key_of:
                self.block_of[key], self.key_of[block] = block, key

    def _add_blank(self, block):
        if self.reuse == "lowest":
            heapq.heappush(self.blank, block)
        elif self.reuse == "oldest":
            self.blank.append(block)
        else:
            self.blank.appendleft(block)
