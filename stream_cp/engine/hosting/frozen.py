"""Hosts a model that never changes. It only supplies predictions, so it is not part of the stored state."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any, Final

from msgspec import structs

from stream_cp.config.schema import Config
from stream_cp.conformal.values import Closed
from stream_cp.engine.hosting.river_adapter import HostedAdapter
from stream_cp.errors import UsageError
from stream_cp.formats.codec import Decoded
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import BadRecord, Record
from stream_cp.kinds.base import Kind
from stream_cp.kinds.classifiers import Classifier
from stream_cp.kinds.values import as_class
from stream_cp.plurals import counted

Rows = Sequence[dict[Any, Any]]


class Frozen:
    """A hosted model that does not learn.

    `call` gives the model's prediction for each row of features.
    """

    role: Final = "frozen"

    def __init__(self, call: Callable[[Rows], list[Any]]) -> None:
        self._call = call

    def with_predictions(self, records: list[Decoded]) -> list[Decoded]:
        """The records, with each event's features replaced by the model's prediction."""
        events = {at: each for at, each in enumerate(records) if isinstance(each, Record) and each.is_event}
        predictions = self._predict([event.input for event in events.values()])
        replaced = dict(zip(events, map(_predicted, events.values(), predictions), strict=True))
        return [replaced.get(at, record) for at, record in enumerate(records)]

    def _predict(self, rows: Rows) -> list[Any]:
        """One call for all rows. If it fails, the rows are halved until those at fault have a `BadRecord`."""
        try:
            return self._call(rows) if rows else []
        except Exception as error:
            if len(rows) == 1:
                return [BadRecord.from_users_code(error)]
        return self._predict(rows[: len(rows) // 2]) + self._predict(rows[len(rows) // 2 :])


def _predicted(event: Record, prediction: Any) -> Record | DeadLetter:
    if isinstance(prediction, BadRecord):
        return DeadLetter.of(event.message.source, prediction)
    return structs.replace(event, input=prediction)


def from_river(model: Any, adapter: HostedAdapter) -> Frozen:
    return Frozen(lambda rows: [adapter.ask(model, row) for row in rows])


def from_scikit_learn(model: Any, config: Config, kind: Kind[Any]) -> Frozen:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise UsageError(
            f"model.factory returned a {type(model).__name__} that has not been fitted"
        ) from None
    table = _table_maker(model, config)
    if not isinstance(kind, Classifier):
        return Frozen(lambda rows: model.predict(table(rows)).reshape(len(rows)).tolist())
    classes = [as_class(label) for label in model.classes_.tolist()]
    # Such a model's labels may be written 0 and 1, or false and true.
    binary = classes in (["0", "1"], ["false", "true"]) and len(kind.listed_classes) == 2
    make, names = (Closed, kind.false_and_true) if binary else (dict, classes)
    return Frozen(
        lambda rows: [make(zip(names, row, strict=True)) for row in model.predict_proba(table(rows)).tolist()]
    )


def _table_maker(model: Any, config: Config) -> Callable[[Rows], Any]:
    """A function that puts rows in the form that the model was fitted on: a frame, a matrix or dicts."""
    if hasattr(model, "feature_names_in_"):
        import pandas

        return lambda rows: pandas.DataFrame(rows, columns=model.feature_names_in_)
    if not hasattr(model, "n_features_in_"):
        return list
    listed = config.events.features
    names = dict.fromkeys(range(model.n_features_in_) if isinstance(listed, str) else listed)

    def matrix(rows: Rows) -> list[list[Any]]:
        if any(name not in names for row in rows for name in row):
            raise ValueError(
                f"the model takes {counted(model.n_features_in_, 'unnamed feature')}: send them as a list, or"
                " list their names in order as events.features"
            )
        return [[row.get(name, nan) for name in names] for row in rows]

    return matrix
