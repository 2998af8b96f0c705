"""The files, the destination and the version's record change together, and a withdrawal cannot be got round."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.databases import Served
from tests.workspace import Workspace, command, customers
from tree_assets.config.project import Project
from tree_assets.core.records import write_record
from tree_assets.pipeline import publish
from tree_assets.pipeline.stored_copy import Drawn
from tree_assets.pipeline.task import BATCH
from tree_assets.pipeline.versions import AssetResult, Version, Versions
from tree_assets.pipeline.withdrawn_rows import keep_sample, withdrawal_of_rows
from tree_assets.store import Store, part_folder

TO = {"to": {"url_env": "STAGING", "table": "copy"}}
STAGING = Served("STAGING", "sqlite:///staging.db")  # in the project's folder


@pytest.fixture(scope="module")
def sent_twice(first_run, tmp_path_factory):
    """A project with version 1, a Parquet file of 300 rows, and version 2, a CSV file of 280 that was sent."""
    workspace = Workspace(shutil.copytree(first_run[0].folder, tmp_path_factory.mktemp("sent") / "project"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace.folder), patch.setenv("STAGING", STAGING.url)
        printed = workspace.configure(TO | {"format": "csv", "rows": 280}, False).run()
    assert "This is version 2." in printed.output, printed.output
    return workspace


@pytest.fixture
def project(sent_twice, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sent_twice.folder, tmp_path / "project"))
    monkeypatch.setenv("STAGING", STAGING.url)
    return Workspace(tmp_path / "project")


def state(project):
    return project.files(), STAGING.rows("select * from copy"), command("history").output


def record(project, name):
    return project.store / "tables/customers/versions" / name


@pytest.mark.parametrize("failing_rename", [1, 3])
def test_a_file_that_cannot_be_put_in_place_undoes_a_restore(project, monkeypatch, failing_rename):
    before, replace, renames = state(project), Path.replace, []

    def fail_once(path, target):
        renames.extend([target] if project.output in Path(target).absolute().parents else [])
        if len(renames) == failing_rename:
            renames.append(target)
            raise OSError(28, os.strerror(28))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    assert "No space left" in command("restore", "customers", 1).output
    assert state(project) == before


def test_a_commit_that_fails_undoes_the_files_and_the_record(project, monkeypatch):
    monkeypatch.setattr("tree_assets.io.sql.LOCK_SECONDS", 1)
    files, rows, _ = state(project)
    with STAGING.connect() as reader:
        reader.execute("begin").execute("select * from copy").fetchall()
        assert "Another session holds" in command("restore", "customers", 1).output
    assert state(project)[:2] == (files, rows) and "version 2 (current)" in command("history").output


def test_a_run_that_cannot_write_its_files_leaves_the_destination(project):
    command("restore", "customers", 1)
    shutil.rmtree(project.output / "share")
    (project.output / "share").write_text("")
    assert project.configure(TO | {"rows": 280}, False).run().exit_code == 2
    assert STAGING.value("select count(*) from copy") == 300 and "version 3" not in command("history").output


def test_the_next_run_finishes_a_restore_that_was_killed(project, first_run, tmp_path, monkeypatch):
    swap = publish.StagedFiles.swap

    def as_if_killed(files):
        """A copy of the folder at this moment is what a kill would leave."""
        swap(files)
        shutil.copytree(project.folder, tmp_path / "killed")

    with monkeypatch.context() as patch:
        patch.setattr(publish.StagedFiles, "swap", as_if_killed)
        command("restore", "customers", 1)
    monkeypatch.chdir(tmp_path / "killed")
    assert STAGING.value("select count(*) from copy") == 280 and "was interrupted" in command("history").output
    assert "Version 1 was published again" in (killed := Workspace(tmp_path / "killed")).run().output
    assert STAGING.value("select count(*) from copy") == 300 and killed.files() == first_run[0].files()
    assert "interrupted" not in command("history").output


def test_a_table_with_no_fingerprint_is_ours_while_it_has_a_versions_rows(project):
    STAGING.execute("drop table tree_assets_fingerprints")
    assert command("restore", "customers", 1).exit_code == 0
    STAGING.execute("drop table tree_assets_fingerprints; update copy set age = 7 where rowid = 1")
    assert "replace: true" in command("restore", "customers", 2).output


def test_withdrawn_rows_are_refused_in_another_format_and_number_also_after_clean(project):
    shutil.rmtree(record(project, "rows"))  # as an earlier release left it
    assert command("withdraw", "customers", 2).exit_code == command("clean").exit_code == 0
    refused = project.configure(predict=False).run()
    assert (refused.exit_code, "has the rows of version 2" in refused.output) == (1, True), refused.output
    assert not project.files("share")


@pytest.mark.parametrize("damage", [lambda _: "", lambda text: text.replace("withdrawn", "withdrawm")])
def test_a_damaged_record_stops_every_command_and_is_named(project, damage):
    before, path = project.files(), record(project, "1.json")
    path.write_text(damage(path.read_text()))
    for arguments in (["history"], ["clean"], ["run"], ["restore", "customers", 2]):
        printed = command(*arguments)
        assert (printed.exit_code, "1.json is damaged" in " ".join(printed.output.split())) == (2, True), printed.output
    assert project.files() == before
    assert "Withdrew version 2" in command("withdraw", "customers", 2).output and not project.files("share")


def test_a_damaged_note_of_a_restore_is_mended_by_restoring_again(project):
    record(project, "restored.json").write_text("{")
    record(project, "draft.json").write_text("")
    assert "restored.json is damaged" in command("history").output
    assert command("restore", "customers", 1).exit_code == 0
    assert "version 1 is restored" in project.run().output


def test_a_configs_digest_is_what_the_last_release_recorded_so_that_a_restore_outlives_an_upgrade():
    to = {"url_env": "A", "table": "b"}
    table = {"source": "t.csv", "target": "y", "columns": {"a": {"kind": "text"}}, "synthesize": {"to": to}}
    project = Project.parse({"tables": {"t": table}, "databases": {"d": {"source": "d.db"}}}, "/x")
    assert project.digests == {"t": "907889ae85ce2679c9ce8aed44fff391", "d": "b33d4f1a6a2125dc5d8c1185cec0e929"}


class Copies:
    """Stored copies of a database and their versions, with no fit."""

    def __init__(self, folder):
        self.store = Store(folder, "shop")

    def stored(self, **tables):
        with self.store.scratch() as folder:
            for name, rows in tables.items():
                part_folder(folder, name).mkdir()
                rows.reset_index(drop=True).to_feather(part_folder(folder, name) / BATCH.format(0))
            write_record(Drawn({name: len(rows) for name, rows in tables.items()}, 1, []), folder)
            return self.store.keep(folder)[0]

    def publish(self, number, withdrawn, seed=None, **tables):
        export = AssetResult(entries={"synthetic": self.stored(**tables).key}, seed=seed)
        made = {"number": number, "time": "2020-01-01T00:00Z", "withdrawn": withdrawn, "assets": {"export": export}}
        Versions(self.store).save(version := Version(source=str(number), config="", **made))
        keep_sample(self.store, version)

    def withdrawal(self, seed=0, public=(), **tables):
        return withdrawal_of_rows(self.store, self.stored(**tables), seed, public)


@pytest.mark.parametrize("rows", [40, 3000])
def test_rows_are_recognised_in_any_order_type_and_number_but_not_by_chance(tmp_path, rows):
    def flags(seed):
        return pd.DataFrame({"id": range(rows), "flag": np.random.default_rng(seed).random(rows) < 0.9})

    copies, people = Copies(tmp_path), customers(4 * rows)
    copies.publish(1, True, people=people[:rows], flags=flags(0))
    for same in (people[rows - 1 :: -1], people[: rows // 4], people, people.astype({"age": "Int32"}).assign(more=1)):
        assert copies.withdrawal(people=same, flags=flags(1)) == 1
    for seed in range(1, 6):
        assert copies.withdrawal(people=customers(rows, seed), flags=flags(seed)) is None
    assert copies.withdrawal(public=["people"], people=people[:rows], flags=flags(1)[:-1]) is None


def test_a_table_that_a_standing_version_shares_bars_no_other_copy_of_a_database(tmp_path):
    copies, (a, b, c) = Copies(tmp_path), (customers(100, seed) for seed in range(3))
    copies.publish(1, False, 0, people=a, notes=b)
    copies.publish(2, True, 0, people=a, notes=c)
    assert copies.withdrawal(people=a, notes=b) is None
    assert copies.withdrawal(people=b, notes=c) == copies.withdrawal(people=a, notes=c[:50]) == 2
    assert copies.withdrawal(seed=1, people=b, notes=c) is None
