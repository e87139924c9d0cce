"""The entries of `[[resets]]`. Each empties some pools once, when a worker first sees its name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from stream_cp.config.section import Section
from stream_cp.kinds.values import as_class

_Names = Annotated[tuple[str | bool | int | float, ...], Meta(min_length=1)] | None


class Reset(Section, frozen=True):
    """One entry of `[[resets]]`. A pool is emptied if it is among each of the lists that are given."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    groups: _Names = None
    labels: _Names = None
    variants: _Names = None

    def __post_init__(self) -> None:
        for names in (self.groups, self.labels, self.variants):
            _spelt(names)

    @property
    def group_names(self) -> list[str] | None:
        return _spelt(self.groups)

    @property
    def class_names(self) -> list[str] | None:
        return _spelt(self.labels)

    @property
    def variant_names(self) -> list[str] | None:
        return _spelt(self.variants)

    @property
    def names_pools(self) -> bool:
        """Whether it spares some of a variant's pools."""
        return bool(self.groups or self.labels)

    @property
    def of_every_pool(self) -> bool:
        return not (self.names_pools or self.variants)


def check_resets(resets: Sequence[Reset], kept_apart: Mapping[str, tuple[str, bool]]) -> None:
    """Refuses a repeated name, or a list of pools that this config does not keep apart.

    `kept_apart` has, for each list of an entry, the key that gives those their own pools and if it is set.

    The entries before a reset of every pool may date from other settings.
    """
    for name, count in Counter(reset.name for reset in resets).items():
        if count > 1:
            raise ValueError(
                f"resets has {name!r} twice, and a name is applied only once: rename the new one"
            )
    for reset in reversed(resets):
        if reset.of_every_pool:
            return
        for field, (key, is_set) in kept_apart.items():
            if getattr(reset, field) and not is_set:
                raise ValueError(
                    f"reset {reset.name!r} lists {field}, which have no pools of their own without {key}:"
                    " leave the list out"
                )


def _spelt(names: _Names) -> list[str] | None:
    """As records spell them."""
    return None if names is None else [as_class(name, "a name in resets") for name in names]
