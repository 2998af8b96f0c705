"""The manual's examples work, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.workspace import customers
from tree_assets.config.project import load_project

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    exec("\n".join(blocks(name, "python")), {})


@pytest.mark.parametrize("config", [text for name in PAGES for text in blocks(name, "yaml") if "tables:" in text])
def test_the_configs_are_valid(config, tmp_path):
    (tmp_path / "tables.yaml").write_text(config)
    assert load_project(tmp_path / "tables.yaml").jobs


@pytest.mark.parametrize("name", PAGES)
def test_the_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", PAGES[name].read_text()):
        target = PAGES[name].parent / (path or name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
