"""What the manual refers to exists: pages, headings, make targets and names in the interfaces."""

import re
from urllib.parse import unquote, urlsplit

import pages
import pytest
import targets
from pages import PAGES, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=pages.name)

SOURCES = {
    "Rust": ["src/**/*.rs"],
    "C": ["include/dlferry.h"],
    "C++": ["include/**/*.h*"],
    "C#": ["bindings/csharp/DLFerry/**/*.cs"],
    "Lua": ["bindings/lua/dlferry/*.lua"],
    "Python": ["bindings/python/dlferry/**/*.py", "bindings/python/dlferry/**/*.pyi"],
}


def words(language):
    files = [path for pattern in SOURCES[language] for path in ROOT.glob(pattern)]
    return set(re.findall(r"\w+", " ".join(path.read_text(encoding="utf-8") for path in files)))


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.is_relative_to(ROOT) or not target.exists():
        return False
    return not parts.fragment or unquote(parts.fragment) in pages.anchors(target)


@each_page
def test_links_resolve(page):
    assert [link for link in pages.links(page) if not resolves(page, link)] == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        linked = {(page.parent / urlsplit(link).path).resolve() for link in pages.links(page)}
        reached += linked.intersection(PAGES).difference(reached)
    assert set(reached) == set(PAGES)


@each_page
def test_make_targets_exist(page):
    commands = [span for span in pages.spans(page) if span.startswith("make ")]
    named = {target for command in commands for target in targets.named(command)}
    assert named - set(targets.rules()) == set()


@each_page
def test_c_names_exist(page):
    named = re.findall(r"\b(?:dlf|DLF)_\w*[^\W_]\b", " ".join(pages.spans(page)))
    assert set(named) - words("C") == set()


@pytest.mark.parametrize("language", SOURCES)
def test_every_capability_names_a_call(language):
    known = words(language) | {"dlf", "t"}
    for row in pages.rows(ROOT / "docs/capabilities.md"):
        assert [cell.content for cell in row[1:]] == list(SOURCES) or all(
            pages.inline([cell], "code_inline") for cell in row[1:]
        ), row[0].content
        cell = row[1 + list(SOURCES).index(language)]
        code = " ".join(span.content for span in pages.inline([cell], "code_inline"))
        assert set(re.findall(r"[A-Za-z_]\w+", code)) - known == set(), row[0].content
