"""What the manual refers to exists: pages and headings."""

from urllib.parse import unquote, urlsplit

import pages
import pytest
from pages import PAGES, ROOT


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.is_relative_to(ROOT) or not target.exists():
        return False
    return not parts.fragment or unquote(parts.fragment) in pages.anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=pages.name)
def test_links_resolve(page):
    assert [link for link in pages.links(page) if not resolves(page, link)] == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        linked = {(page.parent / urlsplit(link).path).resolve() for link in pages.links(page)}
        reached += linked.intersection(PAGES).difference(reached)
    assert set(reached) == set(PAGES)
