"""What is recomputed, on a real Dagster instance."""

import subprocess
import sys

from tests.workspace import command, customers, failure, metadata


def computed(workspace, instance, *names):
    result = workspace.materialize(instance, *names)
    assert result.success, failure(result)
    return {name for name, entries in metadata(result).items() if not entries["cached"]}


def test_nothing_on_a_rerun_or_when_the_file_is_only_touched(done, instance):
    before = done.files()
    assert computed(done, instance) == set()
    done.source.touch()
    done.configure(synthesize={"n_jobs": 1, "n_jobs_xgb": 2}, predict={"n_jobs": 1})
    assert computed(done, instance) == set()
    assert done.files() == before


def test_everything_when_one_cell_changes(done, first_run, instance):
    frame = customers()
    frame.loc[7, "age"] += 1
    assert computed(done.with_rows(frame), instance) == first_run[1].steps("computed")


def test_the_copy_onward_when_rows_changes(done, instance):
    done.configure(synthesize={"rows": 123})
    assert computed(done, instance) == {"synthetic", "quality", "approved", "export", "report"}
    assert len(done.copy()) == 123


def test_one_sub_model_when_there_is_one_more(done, instance):
    done.configure(predict={"num_models": 3})
    assert computed(done, instance) == {"weights_3", "features_3", "sub_model_3", "predictions", "report"}


def test_a_run_of_later_assets_says_what_to_materialize(fresh, done, instance):
    assert "`raw` has no result" in failure(fresh.materialize(instance, "synthetic"))
    assert computed(done, instance, "synthetic") == set()
    done.configure(synthesize={"components": 3})
    assert "`prior` has no result" in failure(done.materialize(instance, "synthetic"))


def test_clean_drops_only_what_no_latest_result_needs(done, instance):
    needed = done.entries()
    computed(done.configure(predict={"num_models": 3}), instance, "weights_3")
    done.configure()
    assert "Dropped 1 stored step" in command("clean").output
    assert done.entries() == needed


def test_a_cached_run_loads_no_model_library(done):
    script = """
import sys
from tree_assets.cli import main
try:
    main(["run"])
finally:
    print({"xgboost", "lightgbm", "sklearn", "numba", "matplotlib", "pandera", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
