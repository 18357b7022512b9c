"""The OpenAPI description as a plain page, since Swagger's would load from another host."""

from collections.abc import Iterator
from typing import Any

from lookalike.reports.sheets import as_html


def reference_page(spec: dict[str, Any]) -> str:
    parts = [f"<h1>{as_html(spec['info']['title'])}</h1><p>{as_html(spec['info']['description'])}</p>"]
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            rows = "".join(
                f"<tr><td><code>{as_html(name)}</code><td>{as_html(place)}<td>{as_html(text)}"
                for name, place, text in _fields(spec, operation)
            )
            parts.append(f"<h2><code>{method.upper()} {as_html(path)}</code></h2>")
            parts.append(f"<p>{as_html(operation.get('description', ''))}</p><table>{rows}</table>")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<title>Lookalike API</title><link rel="stylesheet" href="/page/style.css"><link rel="icon" href="data:,">'
        f'<main class="prose">{"".join(parts)}<p><a href="/openapi.json">openapi.json</a></p></main></html>'
    )


def _fields(spec: dict[str, Any], operation: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for parameter in operation.get("parameters", ()):
        yield parameter["name"], parameter["in"], parameter.get("description", "")
    for kind, content in operation.get("requestBody", {}).get("content", {}).items():
        schema = spec["components"]["schemas"].get(content["schema"].get("$ref", "").rpartition("/")[2], {})
        for name, described in schema.get("properties", {}).items():
            yield name, "JSON" if "json" in kind else "form", described.get("description", "")
