"""Show the OpenAPI description as a plain page, since Swagger's would load from another host."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lookalike.reports.html import render


class RouteField(NamedTuple):
    """Something that a request may give."""

    name: str
    sent_in: str  # path, query, form or JSON
    description: str
    may_repeat: bool


class _Route(NamedTuple):
    method: str
    path: str
    description: str
    fields: list[RouteField]


def reference_page(spec: dict[str, Any]) -> str:
    """Return a page with each route and its fields."""
    routes = [
        _Route(method.upper(), path, operation.get("description", ""), list(route_fields(spec, operation)))
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
    ]
    return render("api_reference.html", info=spec["info"], routes=routes)


def route_fields(spec: dict[str, Any], operation: dict[str, Any]) -> Iterator[RouteField]:
    """Yield the fields of one of the description's operations."""
    for parameter in operation.get("parameters", ()):
        is_list = parameter["schema"].get("type") == "array"
        yield RouteField(parameter["name"], parameter["in"], parameter.get("description", ""), is_list)
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        schema_name = content["schema"].get("$ref", "").rpartition("/")[2]
        schema = spec["components"]["schemas"].get(schema_name, {})
        sent_in = "JSON" if "json" in media_type else "form"
        for name, described in schema.get("properties", {}).items():
            yield RouteField(name, sent_in, described.get("description", ""), described.get("type") == "array")
