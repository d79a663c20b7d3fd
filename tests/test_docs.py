"""The manual's snippets run, and its links lead somewhere."""

import doctest
import re
import sys
import types
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    script = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    monkeypatch.chdir(tmp_path)
    for number, snippet in enumerate(snippets(page), 1):
        if snippet.startswith(">>>"):
            snippet = doctest.script_from_examples(snippet)
        exec(compile(snippet, f"{page.name}, snippet {number}", "exec"), vars(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
