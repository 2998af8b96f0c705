from tests.quality.simulated import assessed, checked, invoices

SOURCE, FRESH = invoices(1000), invoices(1000, seed=1)


def verdict(copy, **thresholds):
    return checked(assessed(SOURCE, [copy[:400], copy[400:]], invariants=True), **thresholds)["invariants"]


def test_a_copy_that_obeys_passes():
    assert verdict(FRESH).status == "passed"


def test_each_broken_invariant_is_named_with_its_rate_and_no_other():
    overpaid = FRESH.assign(paid=FRESH["paid"].mask(FRESH.index >= 770, FRESH["total"] + 5))
    found = verdict(overpaid)
    assert found.result == "warning" and found.figure == 0.23
    assert "paid <= total, in 23% of its rows" in found.summary and "==" not in found.summary
    assert "==" in verdict(overpaid.assign(fee=overpaid["fee"] + 1)).summary
    assert verdict(overpaid, max_broken_invariants=0.3).status == "passed"
