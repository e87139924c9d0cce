"""A pool: the nonconformity scores of a calibration set, as an exact sorted multiset.

Scores lie in blocks of raw doubles, so each costs little more than its eight bytes. `_fences` holds the
boundary between each block and the next. A block is sorted only when it is first read: until then a score is
just appended. Two aids find the block that holds a rank:

- a Fenwick tree over the blocks' lengths, dropped when a block splits or empties and rebuilt on demand;
- a cursor on the block last read. A threshold moves by at most one rank per insert, so a pool that is only
  asked for thresholds needs no tree, and sorts little but that one block.
"""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

BLOCK_SIZE = 2048

Scores = Sequence[float] | NDArray[np.float64]


class Ranked(Protocol):
    """Sorted scores, as the p-value rule reads them: a `Pool` or a `Mirror`."""

    @property
    def size(self) -> int: ...

    def __getitem__(self, rank: int, /) -> float: ...

    def count_below(self, score: float, /) -> int: ...

    def count_up_to(self, score: float, /) -> int: ...

    def above_and_equal(self, score: float, /) -> tuple[int, int]: ...


class Pool:
    """Scores in ascending order, with repeats. NaN has no place in that order: callers keep it out.

    >>> pool = Pool([0.3, 0.1, 0.3])
    >>> pool.add(0.2)
    >>> pool[1], pool.count_below(0.3), pool.count_up_to(0.3)
    (0.2, 2, 4)
    """

    def __init__(self, scores: Scores = ()) -> None:
        self._fill(np.asarray(scores, dtype=np.float64))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[float]:
        for index in range(len(self._blocks)):
            yield from self._sorted_block(index)

    def __getitem__(self, rank: int) -> float:
        """The score with `rank` scores before it."""
        block, place = self._blocks[self._cursor], rank - self._before_cursor
        if 0 <= place < len(block):
            return block[place]
        self._move_cursor(rank)
        return self._blocks[self._cursor][rank - self._before_cursor]

    def count_below(self, score: float) -> int:
        index = bisect_left(self._fences, score)
        block = self._blocks[index] if self._in_order[index] else self._sorted_block(index)
        return (index and self._count_before(index)) + bisect_left(block, score)

    def count_up_to(self, score: float) -> int:
        return self.size - self.above_and_equal(score)[0]

    def above_and_equal(self, score: float) -> tuple[int, int]:
        """How many scores are above this one, and how many equal it."""
        index = bisect_right(self._fences, score)
        block = self._sorted_block(index)
        place = bisect_right(block, score)
        up_to = self._count_before(index) + place
        may_tie = not place or block[place - 1] == score
        return self.size - up_to, up_to - self.count_below(score) if may_tie else 0

    def add(self, score: float) -> None:
        index = bisect_right(self._fences, score)
        block = self._blocks[index]
        if self._in_order[index]:
            insort(block, score)
        else:
            block.append(score)
        self.size += 1
        if index < self._cursor:
            self._before_cursor += 1
        if self._tree:
            self._update_tree(index, 1)
        if len(block) > BLOCK_SIZE:
            self._split(index)

    def remove(self, score: float) -> None:
        """Take out one copy of `score`."""
        rank = self.count_below(score)
        if rank == self.size or self[rank] != score:
            raise ValueError(f"{score!r} is not in the pool")
        index = self._cursor
        del self._blocks[index][rank - self._before_cursor]
        self.size -= 1
        self._update_tree(index, -1)
        if not self._blocks[index] and self._fences:
            del self._blocks[index], self._in_order[index], self._fences[max(index - 1, 0)]
            self._reset_tree_and_cursor()

    def exchange(self, old: float, new: float) -> None:
        """Puts `new` in place of a score that the pool has."""
        if self._fences:
            self.add(new)
            self.remove(old)
        else:  # one block, which is sorted and keeps its length
            block = self._blocks[0]
            del block[bisect_left(block, old)]
            insort(block, new)

    def extend(self, scores: Scores) -> None:
        fresh = np.asarray(scores, dtype=np.float64)
        if len(fresh) * 16 > self.size:  # so many that one sort is cheaper than inserting each
            self._fill(np.concatenate([*self._blocks, fresh]))
        else:
            for score in fresh.tolist():
                self.add(score)

    def to_array(self) -> NDArray[np.float64]:
        return np.concatenate([np.sort(block) for block in self._blocks])

    def _fill(self, scores: NDArray[np.float64]) -> None:
        # Blocks of uneven length: equal ones would fill at one pace, then all split at once.
        ordered, half = np.sort(scores), BLOCK_SIZE // 2
        cuts = np.cumsum(half + np.arange(len(ordered) // half) * 397 % half)
        self._blocks = [array("d", part.tobytes()) for part in np.split(ordered, cuts[cuts < len(ordered)])]
        # Block i holds nothing above fence i, and block i + 1 nothing below it.
        self._fences = [block[0] for block in self._blocks[1:]]
        self._in_order = [False] * len(self._blocks)
        self.size = len(ordered)
        self._reset_tree_and_cursor()

    def _reset_tree_and_cursor(self) -> None:
        self._tree: list[int] = []
        self._cursor = self._before_cursor = 0
        self._sorted_block(0)

    def _sorted_block(self, index: int) -> "array[float]":
        """The block at `index`, sorted first if need be. The cursor's block is always sorted."""
        if not self._in_order[index]:
            np.frombuffer(self._blocks[index]).sort()
            self._in_order[index] = True
        return self._blocks[index]

    def _split(self, index: int) -> None:
        block, half = self._sorted_block(index), BLOCK_SIZE // 2
        self._blocks[index : index + 1] = block[:half], block[half:]
        self._in_order[index : index + 1] = index == self._cursor, False
        self._fences.insert(index, block[half])
        self._tree = []
        if index < self._cursor:
            self._cursor += 1

    def _move_cursor(self, rank: int) -> None:
        if not 0 <= rank < self.size:
            raise IndexError(f"a pool of {self.size} scores has no rank {rank}")
        index, before = self._cursor, self._before_cursor
        if rank == before - 1:
            index, before = index - 1, before - len(self._blocks[index - 1])
        elif rank == before + len(self._blocks[index]):
            index, before = index + 1, rank
        else:
            index, before = self._search_tree(rank)
        self._cursor, self._before_cursor = index, before
        self._sorted_block(index)

    def _build_tree(self) -> list[int]:
        totals = np.cumsum([0, *map(len, self._blocks)])
        nodes = np.arange(len(totals))
        self._tree += (totals - totals[nodes & (nodes - 1)]).tolist()
        return self._tree

    def _update_tree(self, index: int, change: int) -> None:
        tree = self._tree
        node, end = index + 1, len(tree)
        while node < end:
            tree[node] += change
            node += node & -node

    def _count_before(self, index: int) -> int:
        tree, count = self._tree or self._build_tree(), 0
        while index:
            count += tree[index]
            index &= index - 1
        return count

    def _search_tree(self, rank: int) -> tuple[int, int]:
        """The block that holds that rank, and how many scores lie before it."""
        tree, index, before = self._tree or self._build_tree(), 0, 0
        step = 1 << len(tree).bit_length()
        while step := step >> 1:
            if index + step < len(tree) and before + tree[index + step] <= rank:
                index += step
                before += tree[index]
        return index, before


class Mirror:
    """A live view of a pool with every score negated, so that the upper tail's rule serves the lower."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @property
    def size(self) -> int:
        return self._pool.size

    def __getitem__(self, rank: int) -> float:
        return -self._pool[self._pool.size - 1 - rank]

    def count_below(self, score: float) -> int:
        return self._pool.size - self._pool.count_up_to(-score)

    def count_up_to(self, score: float) -> int:
        return self._pool.size - self._pool.count_below(-score)

    def above_and_equal(self, score: float) -> tuple[int, int]:
        above, equal = self._pool.above_and_equal(-score)
        return self._pool.size - above - equal, equal


class Counted(Pool):
    """Only counts its scores. It is for a window that is read whole now and then, and never by rank."""

    def add(self, score: float) -> None:
        self.size += 1

    def remove(self, score: float) -> None:
        self.size -= 1

    def exchange(self, old: float, new: float) -> None:
        pass

    def extend(self, scores: Scores) -> None:
        self.size += len(scores)
