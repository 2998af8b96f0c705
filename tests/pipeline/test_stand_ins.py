"""A run shares stand-ins for the email addresses among a table's categories, and keeps the real ones at home."""

import numpy as np
import pandas as pd

from tests.schema.invention.test_stand_ins import EMAILS, leaks, saved_text
from tests.workspace import Workspace
from tree_assets import Synthesizer


def test_the_copy_has_stand_ins_and_the_imputed_rows_and_predictions_do_not(tmp_path):
    rng = np.random.default_rng(0)
    agent, desk = rng.integers(3, size=(2, 600))
    rows = pd.DataFrame({"agent": np.take(EMAILS, agent), "minutes": 100 * agent + rng.integers(1, 90, 600)})
    rows["desk"] = pd.Series(np.take(EMAILS, desk)).mask(rows.index < 30)
    workspace = Workspace(tmp_path).with_rows(rows)
    workspace.configure(
        synthesize={"balance": {"agent": {EMAILS[0]: 0.5, EMAILS[2]: 0.5}}, "impute": True},
        target="agent",
        columns={"desk": {"kind": "category"}},
        rules=[f'if agent == "{EMAILS[2]}" then minutes > 200'],
    )
    printed = workspace.run()
    assert printed.exit_code == 0 and "Warning from shapes" not in printed.output, printed.output
    output = workspace.output
    copy, report = workspace.copy(), (output / "share/report.html").read_text()
    assert not leaks(copy.to_csv() + report + saved_text(Synthesizer.load(output / "synthesizer.zip"), tmp_path))
    assert copy["agent"].value_counts().tolist() == [300, 300] and set(copy["agent"]) < set(copy["desk"])
    assert set(pd.read_parquet(output / "imputed.parquet")["desk"]) == set(EMAILS)
    assert set(pd.read_parquet(output / "predictions.parquet")["prediction"]) == set(EMAILS)
