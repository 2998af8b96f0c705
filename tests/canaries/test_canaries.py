"""Whatever the source and wherever a person's values stand in it, a run makes a copy that holds none of them.

Set CANARY_SEEDS to a range such as `100:300` for a longer run.
"""

import os
from dataclasses import replace

import pandas as pd
import pytest

from tests.canaries.projects import create_project
from tests.canaries.published import leaks
from tests.workspace import command

SEEDS = range(*map(int, os.environ.get("CANARY_SEEDS", "1:5").split(":")))
TINY_CHECK_SEED = 5161  # A tiny table's CHECK lists real sentences.
SQLITE_SEED, PARQUET_SEED, DUCKDB_SEED = 61, 2, 3  # The first has canaries in its schema, and a destination.


def run(project, monkeypatch):
    for name, url in project.environment.items():
        monkeypatch.setenv(name, url)
    return command("run", project.config)


@pytest.mark.parametrize("seed", [*SEEDS, TINY_CHECK_SEED])
def test_a_copy_is_made_and_no_canary_is_published(seed, tmp_path, monkeypatch):
    project = create_project(seed, tmp_path)
    printed = run(project, monkeypatch)
    assert printed.exit_code == 0, printed.output
    assert list(project.share.glob("synthetic*"))
    assert not leaks(project)


def test_without_scrubbing_the_scan_blocks_and_without_the_scan_canaries_are_found(tmp_path, monkeypatch):
    project = create_project(SQLITE_SEED, tmp_path)
    monkeypatch.setattr("tree_assets.pipeline.ops.leaks.scrub_schema", lambda catalog, protected: (catalog, []))
    printed = run(project, monkeypatch)
    assert printed.exit_code == 1 and "blocked by identities" in printed.output
    assert not project.share.exists()

    monkeypatch.setattr("tree_assets.quality.leaks.scan._in_schema", lambda *arguments: [])
    (tmp_path / "unscanned").mkdir()
    project = create_project(SQLITE_SEED, tmp_path / "unscanned")
    assert run(project, monkeypatch).exit_code == 0
    assert {name for name, _, _ in leaks(project)} == {"synthetic.sqlite", "staging.sqlite"}


@pytest.mark.parametrize("seed", [SQLITE_SEED, PARQUET_SEED, DUCKDB_SEED])
def test_the_search_finds_the_canaries_in_the_source(seed, tmp_path):
    project = create_project(seed, tmp_path)
    found = leaks(replace(project, share=tmp_path))
    # A few canaries are never written, since their cells are empty or hold another.
    assert len(found) > 0.8 * len(project.canaries)


def test_the_search_reads_workbooks_and_pages(tmp_path):
    project = create_project(0, tmp_path)
    project.share.mkdir(parents=True)
    canary = project.canaries[0]
    pd.DataFrame({"cell": [canary.value]}).to_excel(project.share / "synthetic.xlsx")
    (project.share / "report.html").write_text("".join(f"&#{ord(letter)};<wbr>" for letter in str(canary.value)))
    assert {name for name, _, _ in leaks(project)} == {"synthetic.xlsx", "report.html"}
