"""Counts of how records ended. A key is the name of a Prometheus counter, then the values of its labels."""

from collections.abc import Mapping
from typing import Literal

Key = tuple[str, ...]
Change = Literal["added", "removed"] | None

# So many classes, and so many groups, are counted under their own names. Later ones are counted as OTHER.
MAX_NAMES = 50
OTHER = "other"
# Counts only rise. So what corrections do to a count is counted apart: under this prefix to the counter's
# name, and with "added" or "removed" after its labels.
REVISED = "revised_"


class Tally(dict[Key, int]):
    """A count for each key, which is 0 for a key that is absent."""

    # The counters by name that have reached MAX_NAMES.
    _full: tuple[str, ...] = ()

    def __missing__(self, _: Key) -> int:
        return 0

    def copy(self) -> "Tally":
        return Tally(self)

    def net(self) -> "Tally":
        """A copy that goes by the latest labels."""
        net = self.copy()
        for key, count in self.items():
            if key[0].startswith(REVISED):
                net[key[0].removeprefix(REVISED), *key[1:-1]] += count if key[-1] == "added" else -count
        return net

    def since(self, before: Mapping[Key, int]) -> dict[Key, int]:
        """What each count has gained since an earlier copy."""
        return {key: gain for key, count in self.items() if (gain := count - before.get(key, 0))}

    def sum(self, *prefix: str) -> int:
        """The sum of the counts whose keys begin with `prefix`.

        >>> Tally({("predictions", "warming_up"): 19, ("predictions", "calibrated"): 81}).sum("predictions")
        100
        """
        return sum(count for key, count in self.items() if key[: len(prefix)] == prefix)

    def warm(self, outcome: str) -> int:
        """The regions that were "covered" or "missed", without those that were warming up."""
        return self["outcomes", "calibrated", outcome] + self["outcomes", "fallback", outcome]

    def add(self, key: Key, count: int, change: Change = None) -> None:
        """Adds to a count or, with `change`, to what corrections have done to it. Adding 0 makes no key."""
        if count:
            self[key if change is None else revised(key, change)] += count

    def take_back(self, key: Key) -> None:
        """Undoes the adding of one."""
        self[key] -= 1
        if not self[key]:
            del self[key]

    def add_by_name(self, counter: str, name: str, outcome: str, count: int, change: Change = None) -> None:
        """Adds to the outcomes of a class or a group."""
        if (counter, name, "covered") not in self:
            if counter not in self._full and len(self.by_name(counter)) >= MAX_NAMES:
                self._full += (counter,)
            name = OTHER if counter in self._full else name
            self.setdefault((counter, name, "covered"), 0)
        self.add((counter, name, outcome), count, change)

    def forget_names(self, counter: str) -> None:
        """Drops the counts of all classes or all groups, with their corrections."""
        for key in [key for key in self if key[0].removeprefix(REVISED) == counter]:
            del self[key]
        self._full = ()

    def by_name(self, counter: str) -> dict[str, tuple[int, int]]:
        """How many were covered and how many missed, for each class or group."""
        names = sorted({key[1] for key in self if key[0] == counter})
        return {name: (self[counter, name, "covered"], self[counter, name, "missed"]) for name in names}


def revised(key: Key, change: str) -> Key:
    return REVISED + key[0], *key[1:], change
