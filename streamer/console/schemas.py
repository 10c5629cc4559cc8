"""Request schemas and the OpenAPI document, generated from the actions' signatures."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import IO, Any, Literal, NamedTuple, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema

from streamer.actions.cluster.users import Role, User
from streamer.actions.session import ClusterSession
from streamer.actions.session_thread import LaneName
from streamer.settings import Settings


class Download(NamedTuple):
    """An answer that is sent as a file, and not as JSON."""

    file: IO[bytes]
    name: str


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Route:
    """An action served at `/api/{path}`, and run on the thread called `lane`.

    Without a lane, the action needs no broker, and gets the settings in place of a session.
    The action's parameters after the session are the request's fields, with their types, limits
    and defaults. Keyword-only ones are for Python callers alone, and `**name: Unpack[TypedDict]`
    gives fields that may be left out. A sole parameter that is a pydantic model is the request.
    """

    method: Literal["GET", "POST"]
    path: str
    role: Role  # the least that a caller must be
    lane: LaneName | None
    action: Callable[..., Any]

    @property
    def summary(self) -> str:
        """The first line of the action's docstring."""
        return (inspect.getdoc(self.action) or "").partition("\n")[0]

    @cached_property
    def fields(self) -> type[BaseModel]:
        """The model that validates a request."""
        name = f"{self.method}_{self.path}".title().translate(str.maketrans("", "", "_/-."))
        if self._message:
            return create_model(name, __base__=(_Request, self._message))
        fields: dict[str, Any] = {}
        for each in self._parameters:
            if each.kind is each.VAR_KEYWORD:
                hints = get_type_hints(get_args(each.annotation)[0], include_extras=True)
                fields |= {field: (kind, None) for field, kind in hints.items()}
            else:
                default = ... if each.default is each.empty else each.default
                fields[each.name] = each.annotation, default
        return create_model(name, __base__=_Request, **fields)

    def answer_as(self, user: User, session: ClusterSession, request: BaseModel) -> Any:
        """Answer in a user's name, on a session that others use too."""
        if user.role == self.role == "reviewer" and (label := getattr(request, "label", None)):
            session.receipt(label)  # it must exist: a new name would create it, as only admins may
        before, session.source = session.source, user.name
        try:
            return self.answer(session, request)
        finally:
            session.source = before

    def answer(self, session: ClusterSession | Settings, request: BaseModel) -> Any:
        """Call the action with the fields that a validated request gave."""
        if self._message:
            return self.action(session, request)
        return self.action(session, **{x: getattr(request, x) for x in request.model_fields_set})

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        _session, *others = inspect.signature(self.action).parameters.values()
        return [each for each in others if each.kind is not each.KEYWORD_ONLY]

    @cached_property
    def _message(self) -> type[BaseModel] | None:
        kind = self._parameters[0].annotation if len(self._parameters) == 1 else None
        return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


class _WithoutNulls(GenerateJsonSchema):
    """An answer leaves out a field that would be null, so no such field is required."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        left_out = self.mode == "serialization" and field["schema"]["type"] == "nullable"
        return not left_out and super().field_is_required(field, total)


def openapi(routes: Sequence[Route]) -> dict[str, Any]:
    """Describe the routes, and the server's own `/api/status`, in OpenAPI 3.1."""
    kinds: list[Any] = [(x, "validation", TypeAdapter(x.fields)) for x in routes]
    for route in routes:
        if (answer := inspect.signature(route.action).return_annotation) is not Download:
            kinds.append((route, "serialization", TypeAdapter(answer)))
    schemas, shared = TypeAdapter.json_schemas(
        kinds, ref_template="#/components/schemas/{model}", schema_generator=_WithoutNulls
    )
    status = _operation(
        "Say whether this worker is ready, and who asks.", "viewer", {"type": "object"}
    )
    paths: dict[str, dict[str, Any]] = {"/api/status": {"get": status}}
    for route in routes:
        operation = _operation(route.summary, route.role, schemas.get((route, "serialization")))
        request = schemas[route, "validation"]
        if route.method == "POST":
            operation["requestBody"] = {"required": True, "content": _json(request)}
        else:
            query = shared["$defs"].pop(route.fields.__name__)
            required = query.get("required", ())
            operation["parameters"] = [
                {"name": name, "in": "query", "required": name in required, "schema": schema}
                for name, schema in query["properties"].items()
            ]
        paths.setdefault(f"/api/{route.path}", {})[route.method.lower()] = operation
    token = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "sin-streamer", "version": version("sin-streamer")},
        "paths": paths,
        "components": {"schemas": shared["$defs"], "securitySchemes": {"token": token}},
        "security": [{"token": []}, {}],  # a worker on loopback may have none
    }


def _operation(summary: str, role: Role, answer: dict[str, Any] | None) -> dict[str, Any]:
    """Describe a route's answers. Without a schema for it, the answer is a file."""
    error = {"type": "object", "properties": {"error": {"type": "string"}}}
    responses = {
        "200": {"description": "The answer.", "content": _json(answer) if answer else {"*/*": {}}},
        "default": {"description": "A failure's cause and remedy.", "content": _json(error)},
    }
    description = f"Takes at least the role {role}."
    return {"summary": summary, "description": description, "x-role": role, "responses": responses}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
