from tree_assets.quality.checks.source import check_source


def test_a_source_that_breaks_its_rules_blocks_and_one_with_dropped_rows_says_so():
    assert check_source(0.02, 0.01, "Column 'age' is below 18 in 2 rows.").blocks
    verdict = check_source(0.005, 0.01)
    assert (
        verdict.status == "passed"
        and (verdict.figure, verdict.threshold) == (0.005, 0.01)
        and "dropped" in verdict.summary
    )
