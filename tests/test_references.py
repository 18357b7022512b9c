"""The reference pages name all that there is, and nothing that is gone."""

import re
from pathlib import Path

import pytest

import lookalike
from lookalike.cli import main
from lookalike.server.access import Access
from lookalike.server.app import make_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def rows(name):
    return [line.split("|")[1:-1] for line in page(name).splitlines() if line.startswith("| ")]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


@pytest.mark.parametrize("name", main.commands)
def test_each_command_is_listed_with_just_its_options(name):
    [listed] = [quoted(row[1]) for row in rows("command-line.md") if quoted(row[0])[:1] == [name]]
    for options, commands in (row for row in rows("command-line.md") if len(row) == 2 and "`-" in row[0]):
        listed += quoted(options) if commands.startswith(" all") != (name in quoted(commands)) else []
    real = [flag for one in main.commands[name].params for flag in (*one.opts, *one.secondary_opts) if flag[0] == "-"]
    assert sorted(listed) == sorted([*real, "-h", "--help"])


def test_each_variable_is_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(lookalike.__file__).parent.rglob("*.py"))
    read, listed = (set(re.findall(r"LOOKALIKE_[A-Z_]*[A-Z]", text)) for text in (source, page("command-line.md")))
    assert listed == read


def test_each_public_name_and_each_method_of_a_collection_is_listed():
    named = {
        re.match(r"(?:lookalike\.)?(\w*)", text)[1] for text in quoted(re.sub("(?s)```.*?```", "", page("python.md")))
    }
    assert {name for name in [*lookalike.__all__, *vars(lookalike.Collection)] if name[0] != "_"} - named == set()


def test_each_route_is_listed_with_its_fields(tmp_path):
    spec = make_app(lookalike.Collection(tmp_path), Access()).openapi()
    real = {f"{verb.upper()} {path}": one for path, verbs in spec["paths"].items() for verb, one in verbs.items()}
    listed = {text: quoted(" ".join(row)) for row in rows("http.md") for text in quoted(" ".join(row)) if " /" in text}
    assert set(listed) == set(real)
    for route, operation in real.items():
        fields = [one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"]
        for content in operation.get("requestBody", {}).get("content", {}).values():
            schema = spec["components"]["schemas"].get(content["schema"].get("$ref", "").rpartition("/")[2], {})
            fields += schema.get("properties", ())
        assert set(fields) <= set(listed[route]), route


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        target = path.parent / (file or path.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], file
