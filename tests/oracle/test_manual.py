"""The manual's links lead somewhere, and the README lists every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in links if "://" not in link]


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_no_dead_links(page):
    assert [link for link in local_links(page) if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in local_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - listed == set()


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in ("src", "tools", "packaging") for path in (ROOT / folder).rglob("*") if path.is_file()]
    texts = (path.read_text(errors="replace") for path in files if path.suffix != ".pyc")
    links = {link for text in texts for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", text)}
    assert links
    assert [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []
