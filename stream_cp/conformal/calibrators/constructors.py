"""Gives a public class the constructor of a dataclass of options, without making it a dataclass.

Users subclass the calibrators and the estimators. A dataclass base would add its fields to a subclass that
is a dataclass, and would call the subclass's `__post_init__` from within `super().__init__`.
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from stream_cp.conformal.options import (
    AnomalyOptions,
    DecisionOptions,
    IntervalOptions,
    MultiLabelOptions,
    SetOptions,
)

P = ParamSpec("P")

if TYPE_CHECKING:
    HasSetOptions = SetOptions
    HasIntervalOptions = IntervalOptions
    HasAnomalyOptions = AnomalyOptions
    HasMultiLabelOptions = MultiLabelOptions
    HasDecisionOptions = DecisionOptions
else:

    class HasSetOptions:
        """A base that shows type checkers the attributes of `SetOptions`. At run time it is empty."""

    class HasIntervalOptions:
        """The same for `IntervalOptions`."""

    class HasAnomalyOptions:
        """The same for `AnomalyOptions`."""

    class HasMultiLabelOptions:
        """The same for `MultiLabelOptions`."""

    class HasDecisionOptions:
        """The same for `DecisionOptions`."""


def with_arguments_of(
    declared: Callable[P, object],
) -> Callable[[Callable[[Any], None]], Callable[Concatenate[Any, P], None]]:
    """Decorates an `__init__`: it takes the arguments of `declared`, set as attributes before it runs."""
    arguments = signature(declared)

    def decorate(start: Callable[[Any], None]) -> Callable[Concatenate[Any, P], None]:
        @wraps(start)
        def __init__(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> None:
            try:
                given = declared(*args, **kwargs)
            except TypeError as error:  # it names the dataclass, which the user has never seen
                raise TypeError(f"{start.__qualname__}() {str(error).partition('() ')[2]}") from None
            for name in arguments.parameters:
                object.__setattr__(self, name, getattr(given, name))
            start(self)

        # River's `clone` and `help` read the arguments from here.
        parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *arguments.parameters.values()]
        vars(__init__)["__signature__"] = Signature(parameters, return_annotation=None)
        __init__.__annotations__ = {each.name: each.annotation for each in parameters[1:]} | {"return": None}
        return __init__

    return decorate
