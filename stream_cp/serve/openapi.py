"""The service's OpenAPI document: records as this config reads them, and as every host writes them."""

import json
from typing import Any

import msgspec

from stream_cp import __version__
from stream_cp.config.schema import Config, Events, Labels
from stream_cp.formats.outputs import schemas
from stream_cp.formats.paths import is_top_level
from stream_cp.formats.records import REASONS
from stream_cp.kinds.base import Kind
from stream_cp.serve.guard import OPEN_PATHS

MAX_BODY_BYTES, MAX_RECORDS = 10_000_000, 10_000

Schema = dict[str, Any]

_NAME: Schema = {"type": ["string", "integer"]}
_TIME: Schema = {"type": ["string", "number"]}
_REFUSAL: Schema = {
    "description": "Why a record or a request was refused. It has changed nothing.",
    "type": "object",
    "required": ["error"],
    "properties": {"error": {"type": "string"}, "reason": {"enum": [*REASONS]}},
}


def document(config: Config, kind: Kind[Any], *, has_token: bool) -> Schema:
    written = json.loads(json.dumps(schemas()).replace("#/$defs/", "#/components/schemas/"))
    own = written[kind.schema_name]
    written["region"] = {name: part for name, part in written["region"].items() if name != "oneOf"} | {
        "required": written["region"]["required"] + own["required"],
        "properties": written["region"]["properties"] | own["properties"],
    }
    records = {"event": _event(config, kind), "label": _label(config, kind), "refusal": _REFUSAL}
    paths = {
        "/predict": _post(
            "predict", "Get each event's region. An id gets the same one again.", "event", _ref("region")
        ),
        "/label": _post(
            "label",
            "Judge each label's region. Null if nothing is judged yet.",
            "label",
            _any_of(_ref("outcome"), {"type": "null"}),
        ),
        "/summary": _get("summary", "The counts and the verdict.", "application/json", {"type": "object"}),
        "/thresholds": _get(
            "thresholds", "Each pool's threshold.", "application/json", _list_of(_ref("threshold"))
        ),
        "/metrics": _get("metrics", "Metrics for Prometheus.", "text/plain"),
        "/healthz": _get("healthz", "Whether the service answers.", "text/plain"),
        "/readyz": _get("readyz", "Whether it can store what it is sent.", "text/plain"),
        "/": _get("report", "The report, kept up to date.", "text/html"),
    }
    for path in OPEN_PATHS:
        paths[path]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-cp", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": written | records,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _event(config: Config, kind: Kind[Any]) -> Schema:
    events = config.events
    required = dict.fromkeys([*events.ids, *events.groups, events.variant], _NAME) | {events.time: _TIME}
    if config.model.factory:
        given: Any = events.features
        required |= {given: {"type": ["object", "array"]}} if isinstance(given, str) else {}
    elif isinstance(events.prediction, dict):
        required |= {path: {"type": "number"} for path in events.prediction.values()}
    else:
        required[events.prediction] = msgspec.json.schema(kind.usual_prediction_type)
    optional = dict.fromkeys(
        [*config.monitor.slice_fields, *config.output.kept_paths, events.threshold], Schema()
    )
    return _record("An event, which asks for a region.", required, optional)


def _label(config: Config, kind: Kind[Any]) -> Schema:
    """Where `[labels]` names no path, that of `[events]` serves."""
    own, unset = config.labels, Labels()
    ids: Events | Labels = config.events if own.id == unset.id else own
    label = config.events.label if own.label == unset.label else own.label
    required = dict.fromkeys(ids.ids, _NAME) | {label: msgspec.json.schema(kind.usual_label_type)}
    return _record(
        "The true value for the event of this id.", {**required}, {own.time or config.events.time: _TIME}
    )


def _record(description: str, required: dict[Any, Schema], optional: dict[Any, Schema]) -> Schema:
    """A path that is dotted, or a pattern, is only named in the description."""
    paths = {path: schema for path, schema in (optional | required).items() if path}
    fields = {path: schema for path, schema in paths.items() if is_top_level(path)}
    others = (
        f" It is also read at {', '.join(sorted(paths.keys() - fields))}." if len(fields) < len(paths) else ""
    )
    return {
        "description": description + others,
        "type": "object",
        "required": [path for path in required if path in fields],
        "properties": fields,
    }


def _post(name: str, summary: str, record: str, answer: Schema) -> Schema:
    taken = _any_of(_ref(record), _list_of(_ref(record)) | {"maxItems": MAX_RECORDS})
    refusal = _content("application/json", _ref("refusal"))
    responses = {
        "200": {
            "description": "The answer, or for a list a list. There a bad record has a refusal in its place.",
            **_content("application/json", _any_of(answer, _list_of(_any_of(answer, _ref("refusal"))))),
        },
        "413": {"description": f"Over {MAX_BODY_BYTES:,} bytes, or {MAX_RECORDS:,} records.", **refusal},
        "422": {"description": "A bad record.", **refusal},
        "503": {"description": "It could not be stored. Send it again.", **refusal},
    }
    body = {"required": True, **_content("application/json", taken)}
    return {"post": {"operationId": name, "summary": summary, "requestBody": body, "responses": responses}}


def _get(name: str, summary: str, media_type: str, schema: Schema | None = None) -> Schema:
    answer = {"description": summary, **_content(media_type, schema or {"type": "string"})}
    return {"get": {"operationId": name, "summary": summary, "responses": {"200": answer}}}


def _content(media_type: str, schema: Schema) -> Schema:
    return {"content": {media_type: {"schema": schema}}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list_of(schema: Schema) -> Schema:
    return {"type": "array", "items": schema}


def _any_of(*options: Schema) -> Schema:
    return {"anyOf": [*options]}
