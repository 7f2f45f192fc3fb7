"""What the manual points to is there."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from pai_management.config.schemas import json_schema
from pai_platform.api import app as api
from pai_platform.api.routes import oidc
from tests.support import manual
from tests.support.installs import PROJECT

OWN_FOLDERS = r"(benchmarks|dev-box|docs|examples|pai_\w+|scripts|service_templates|tests)"
# architecture.md has the reader make them.
TO_BE_MADE = re.compile("NAME|memcached|watchers")
# A module, a file and a host; OpenPAI's keys; Spark's.
NOT_OUR_KEYS = {
    *("cluster.shell", "backup.json", "registry.k8s"),
    *("cluster.nvidia-drivers-version", "cluster.common", "pylon.ssl", "prometheus.alerting"),
    *("spark.executor", "spark.task"),
}

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in manual.anchors(target))

    assert [link for link in manual.links(page) if not leads_somewhere(link)] == []


@each_page
def test_each_file_of_the_project_that_is_named_exists(page):
    code = " ".join([*manual.spans(page), *(block.text for block in manual.blocks(page))])
    paths = {found[0] for found in re.finditer(rf"(?<![\w/.-]){OWN_FOLDERS}/[\w./*-]*", code)}
    missing = [path for path in paths if not any(PROJECT.glob(path.rstrip("/.")))]
    assert [path for path in missing if not TO_BE_MADE.search(path)] == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in manual.links(PROJECT / "README.md")}
    assert {manual.name_of(page) for page in PROJECT.glob("docs/*.md")} <= listed


@pytest.fixture(scope="module")
def served():
    return set(served_routes())


def served_routes():
    routers = [*api.ROUTERS, *api.UNLISTED_ROUTERS, ("/api/v2/authn/oidc", oidc.router)]
    for prefix, router in routers:
        for route in iter_route_contexts(router.routes):
            path = re.sub(r"{.*?}", "*", prefix + route.path)
            yield from ((method, path) for method in route.methods or ())


@each_page
def test_each_route_is_served(page, served):
    """A table leaves out the prefix that its heading gives, and `...` stands for a beginning."""
    missing = []
    for span in manual.spans(page):
        if found := re.fullmatch(r"(GET|HEAD|POST|PUT|PATCH|DELETE) (?:\.\.\.)?(/\S+)", span):
            ending = re.sub(r"{\w+}|\b[A-Z][A-Z0-9]*\b", "*", found[2])
            if not any(method == found[1] and path.endswith(ending) for method, path in served):
                missing.append(span)
    assert missing == []


@pytest.fixture(scope="module")
def schema():
    return json_schema("services")


@each_page
def test_each_setting_is_a_key_of_its_section(page, schema):
    definitions = {f"#/$defs/{name}": keys for name, keys in schema["$defs"].items()}

    def keys_of(section):
        forms = (section, *section.get("anyOf", ()))
        known = [definitions[form["$ref"]] for form in forms if "$ref" in form]
        return known[0].get("properties") if known else None

    unknown = []
    for span in manual.spans(page):
        found = re.match(r"([a-z0-9-]+)\.([a-z0-9-]+)", span)
        keys = found and keys_of(schema["properties"].get(found[1], {}))
        if keys and found[2] not in keys and found[0] not in NOT_OUR_KEYS:
            unknown.append(found[0])
    assert unknown == []
