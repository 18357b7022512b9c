"""Show the OpenAPI description as a plain page, since Swagger's would load from another host."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lookalike.reports.html import render


class _Field(NamedTuple):
    name: str
    sent_in: str
    description: str


class _Route(NamedTuple):
    method: str
    path: str
    description: str
    fields: list[_Field]


def reference_page(spec: dict[str, Any]) -> str:
    """Return a page with each route and its fields."""
    routes = [
        _Route(method.upper(), path, operation.get("description", ""), list(_fields(spec, operation)))
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
    ]
    return render("api_reference.html", info=spec["info"], routes=routes)


def _fields(spec: dict[str, Any], operation: dict[str, Any]) -> Iterator[_Field]:
    for parameter in operation.get("parameters", ()):
        yield _Field(parameter["name"], parameter["in"], parameter.get("description", ""))
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        schema_name = content["schema"].get("$ref", "").rpartition("/")[2]
        schema = spec["components"]["schemas"].get(schema_name, {})
        for name, described in schema.get("properties", {}).items():
            yield _Field(name, "JSON" if "json" in media_type else "form", described.get("description", ""))
