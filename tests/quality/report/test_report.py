"""The report, as Chromium shows it."""

import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.quality.simulated import answered, assessed, checked, invoices, shoppers, visits
from tree_assets.quality.answers.findings import Noise, judge_undeclared
from tree_assets.quality.answers.undeclared import Slope
from tree_assets.quality.checks.predictions import check_last_value, check_predictions
from tree_assets.quality.checks.source import check_source
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.measures import Answers
from tree_assets.quality.report import render_report
from tree_assets.quality.report.diagram import lay_out
from tree_assets.quality.report.provenance import Provenance
from tree_assets.quality.report.views import conclusion
from tree_assets.quality.scores import score_predictions
from tree_assets.quality.wording import percent

SOURCE, FRESH = shoppers(600), shoppers(600, seed=1)
MARKUP = "<script>document.title='x'</script><img src=x>\"' {{ 7*7 }} $\\frac$ 名前"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report offline. It must ask for no other file, log no error, and fit the window."""
    page, trouble = browser.new_page(offline=True), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("data:") or trouble.append(request.url))

    def opened(html):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        assert trouble == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield opened
    page.close()


def copy_report(source, copy, **options):
    quality = assessed(source, copy, **options)
    return render_report("shoppers", list(checked(quality).values()), quality=quality)


def test_the_answers_show_what_not_to_trust_and_how_to_read_a_long_copy(show):
    source = SOURCE.rename(columns={"age": MARKUP})
    copy = pd.concat([source.assign(churned=SOURCE["churned"].to_numpy()[::-1])] * 4)
    analyses = [f"churned ~ `{MARKUP}`", {"sql": "select plan, avg(income) from t group by plan"}]
    quality = replace(assessed(source, copy), answers=answered(source, copy, analyses))
    section = show(render_report("shoppers", list(checked(quality).values()), quality=quality)).locator("#answers")
    expect(section).to_contain_text("Multiply each standard error by 2.0")
    expect(section).to_contain_text(
        "Distrust any analysis of these columns, since each is in several wrong relations: churned"
    )
    expect(section.locator("tr", has=section.page.locator(".blocked"))).to_contain_text(MARKUP)
    expect(section.locator("tr", has_text="avg(income)").locator("img")).to_have_count(3)


def test_a_column_in_one_wrong_relation_is_not_faultless_and_a_finding_that_fades_is_marked(show):
    def slope(outcome, term, synthetic, error):
        return Slope(outcome, term, (), (outcome, term), 0.5, synthetic, error, 600), Noise(1, 1)

    undeclared = judge_undeclared([slope("churned", "age", -0.5, 0.05), slope("income", "refunds", 0.01, 0.2)])
    quality = replace(assessed(SOURCE, FRESH), answers=Answers(undeclared=undeclared))
    page = show(render_report("shoppers", list(checked(quality).values()), quality=quality))
    assert set(page.locator("#trust details", has_text="Differs").locator("td b").all_text_contents()) == {
        "age",
        "churned",
    }
    expect(page.locator(".forest .badge")).to_have_text(["reversed", "maybe lost"])


def test_the_banner_counts_the_privacy_checks_that_are_left_open():
    verdicts = [Verdict(name, "undecided", "") for name in ("singling_out", "inference")]
    assert "2 other privacy checks, which can only warn, could not decide." in conclusion(verdicts, True, False)[2]


def test_a_warning_about_a_public_table_asks_for_a_review():
    verdicts = [Verdict("membership", "passed", ""), Verdict("public_personal", "failed", "")]
    assert conclusion(verdicts, True, False)[1] == "Review this copy before it is sent"


def test_a_box_of_the_diagram_is_as_wide_as_its_name():
    boxes = lay_out(["users", "auth_user_user_permissions"], [("auth_user_user_permissions", "users")]).boxes
    assert boxes == {"users": (28, 8, 132), "auth_user_user_permissions": (194, 8, 226)}


def predictions(features, pairs=1):
    y, noise = np.random.default_rng(0).normal(size=(2, 200))
    curves = {
        "train_loss": [3, 2, 1],
        "valid_loss": [3, 2.5, 2.6],
        "row_weights": [1, 2],
        "row_weight_counts": [90, 10],
    }
    training = {
        "target": features[0],
        "loss": "mse",
        "split": "The rows were split at random.",
        "rows": {"train": 600, "valid": 200, "test": 200, "unused": 0},
        "warnings": [f"{features[-1]} all but gives the target away."],
        "importances": dict.fromkeys(features, 1 / len(features)),
        "outputs": 1,
        **dict.fromkeys(["positive_class", "quantile", "exposure", "trend"]),
        "has_linear": True,
        "shap": [
            {"column": name, "size": 1.0, "contributions": [-1, 0, 2], "ranks": [0, -1, 1]} for name in features[:15]
        ],
        "sub_models": [curves | {"weight": 0.5, "features": kept} for kept in (features, features[:1]) * pairs],
    }
    return {"scores": score_predictions(y, y + 0.5 * noise, y + noise, 0 * y), "training": training}


def test_the_verdict_comes_first_and_every_part_follows(show):
    quality, predicted = assessed(SOURCE, FRESH, target="churned"), predictions(["age", "income"])
    verdicts = [check_source(0, 0), *checked(quality).values(), *check_predictions(predicted["scores"])]
    html = render_report("shoppers", verdicts, quality=quality, **predicted)
    assert html == render_report("shoppers", verdicts, quality=quality, **predicted)
    page = show(html)
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == ["verdict", "privacy", "trust", "columns", "correlations", "predictions", "checks"]
    expect(page.get_by_role("heading", name="This copy may be sent")).to_be_in_viewport()
    expect(page.locator(".card figcaption b")).to_have_text(list(SOURCE))
    expect(page.locator(".matrices h3")).to_have_text(["Real", "Synthetic"])
    expect(page.locator("#predictions tr", has_text="RMSE").locator(".badge")).to_have_text("better")
    expect(page.locator(".features tr", has_text="income").locator(".dot")).to_have_text(["●", "·"])
    expect(page.locator(".training img")).to_have_count(6)
    expect(page.locator("#checks .badge.passed")).to_have_count(16)


def test_a_blocked_copy_says_why_and_what_to_do(show):
    banner = show(copy_report(SOURCE, lambda train: train)).locator("#verdict .banner")
    expect(banner).to_contain_text("Do not share this copy")
    expect(banner).to_contain_text("100% of the copy's rows")
    expect(banner).to_contain_text("What to do: Give it more source rows")
    expect(banner).to_contain_text("The copy was blocked by exact_copies: 100.0% of the copy's rows repeat")


def test_a_privacy_check_that_did_not_run_is_not_passed_over(show):
    banner = show(copy_report(SOURCE, FRESH, holdout=0)).locator("#verdict .banner")
    expect(banner).to_contain_text("not shown to be safe")
    expect(banner).to_contain_text("holdout is 0")


def test_an_undecided_check_is_never_shown_as_passed(show):
    page = show(copy_report(SOURCE[:40], FRESH[:40]))
    expect(page.locator("#verdict .banner.blocked")).to_contain_text("not shown to be safe: membership could not")
    expect(page.locator(".check", has_text="Membership").locator(".badge")).to_have_text("undecided")
    expect(page.locator(".check", has_text="Membership").locator(".figure")).to_contain_text("must be under 75.0%")
    assert not re.search(r"[a-z]\.[A-Z]", page.locator("main").inner_text())
    expect(page.locator(".finding[open]", has_text="Membership")).to_have_count(1)
    expect(page.locator(".finding:not([open])", has_text="Column shapes")).to_have_count(1)
    expect(page.locator(".topic")).to_have_text(["Privacy", "Usefulness"])
    expect(page.locator(".questions .panel", has_text="copy reveal who was in").locator(".answer")).to_contain_text(
        "Too few"
    )


def test_what_it_says_of_each_column_is_what_the_rows_show(show):
    rng, cities = np.random.default_rng(0), ["Oslo", "Bergen", *(f"Place {number}" for number in range(300))]
    source = SOURCE.assign(
        city=rng.choice(cities, 600, p=[0.15, 0.15, *[0.7 / 300] * 300]), price=np.where(SOURCE["age"] > 75, 1.99, 0.99)
    )
    copy = FRESH.assign(city=source["city"].str.replace("Place", "City"), price=0.99)
    copy.loc[:119, "income"] = source["income"][:120]  # These are held out, and are real all the same.
    page = show(copy_report(source, [copy[:250], copy[250:]], columns={"city": {"kind": "label"}}))

    real = {name: copy[name].dropna().isin(source[name]).mean() for name in copy}
    listed = dict(text.split("\xa0") for text in page.locator("#real-values li").all_text_contents())
    assert listed == {name: percent(share) for name, share in real.items()}
    expect(page.locator("#real-values")).not_to_contain_text("Other columns")
    city, price = (page.locator(".ranking tr", has=page.get_by_text(name, exact=True)) for name in ("city", "price"))
    expect(city.first.locator(".figure")).to_have_text([percent(real["city"]), percent(1 - real["city"])])
    expect(price.first).to_contain_text(
        f"common values, which {percent((source['price'] > 1).mean())} of the real rows"
    )
    expect(page.locator("#trust .badge")).to_have_text(["Differs", "Partly invented", "No fault found"])
    expect(page.locator(".card", has_text="city")).to_contain_text(f"{percent(real['city'])} match")


def test_it_lists_every_column_and_pair_that_is_over_a_limit(show):
    values = np.random.default_rng(0).normal(size=(600, 1)) + 0.1 * np.random.default_rng(1).normal(size=(600, 4))
    source = pd.DataFrame(values, columns=list("abcd"))
    copy = source.apply(lambda column: np.random.default_rng(ord(column.name)).permutation(column) + 0.001)
    page = show(copy_report(source, copy.assign(a=copy["a"] + 2, b=copy["b"] - 2)))
    pairs = {f"{first} and {second}" for first, second in combinations("abcd", 2)}
    rows = page.locator("#over-limits tr").filter(has_not_text="Detection")
    assert set(rows.locator("b").all_text_contents()) == {"a", "b", *pairs}


def test_names_that_run_from_right_to_left_keep_their_order_in_a_list(show):
    names = ["גיל", "الدخل السنوي", "החזר 2"]
    source, copy = (side.rename(columns=dict(zip(SOURCE, names, strict=False))) for side in (SOURCE, FRESH))
    phrases = show(copy_report(source, copy)).locator(".questions .panel").first.locator("bdi")
    expect(phrases).to_have_text(list(map(repr, names)))
    places = [(box["y"], box["x"]) for box in (phrase.bounding_box() for phrase in phrases.all())]
    assert all(y + 10 < next_y or x < next_x for (y, x), (next_y, next_x) in pairwise(places))


@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (700, "print")])
def test_nothing_is_cut_off_on_a_phone_or_on_paper(show, width, media):
    def widened(rows, seed):
        rng, plans = np.random.default_rng(seed), "A_plan_whose_name_differs_only_at_its_very_end_" + rows["plan"]
        numbers = {f"a_long_name_of_a_reading_that_ends_in_{index}": rng.normal(size=600) for index in range(16)}
        times = pd.to_datetime(rng.integers(0, 3000, 600), unit="m")
        return rows.assign(plan=plans, time=times, day=pd.to_datetime(rng.integers(0, 70, 600), unit="D"), **numbers)

    quality = assessed(widened(SOURCE, 0), widened(FRESH, 1), approximations=[f"{'long_name_' * 6} ≈ range(plan)"])
    provenance = Provenance({"synthetic.csv": "f" * 64}, "1.0", datetime.now(UTC), 0, {"preset": "default"})
    verdicts, predicted = list(checked(quality).values()), predictions(["age", "seller_rate"], pairs=3)
    page = show(render_report("shoppers", verdicts, quality=quality, provenance=provenance, **predicted))
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    outside = "all => all.filter(one => one.getBoundingClientRect().right > innerWidth).map(one => one.outerHTML)"
    clipped = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.outerHTML)"
    assert page.locator("main *").evaluate_all(outside) == []
    assert page.locator(".panel, .card, .name, .associations th").evaluate_all(clipped) == []
    assert page.locator(".shap td").first.evaluate("cell => cell.clientWidth") > 70
    assert min(page.locator(".axis").evaluate_all("all => all.map(axis => axis.querySelectorAll('span').length)")) > 1


def test_it_lists_what_was_found_and_how_much_of_the_copy_obeys(show):
    copy = invoices(600, seed=1)
    copy.loc[:299, "fee"] += 1
    page = show(copy_report(invoices(600), copy, invariants=True, approximations=[MARKUP]))
    expect(page.locator(".patterns tr").nth(1).locator("td")).to_have_text([re.compile("fee"), "100%", "50%"])
    expect(page.locator(".patterns code").last).to_have_text(MARKUP)
    expect(page.locator(".ranking tr", has_text="fee").first).to_contain_text("in a pattern of the real rows that")


def test_predictions_alone_claim_nothing_about_a_copy(show):
    predicted = predictions(["age"])
    for model in predicted["training"]["sub_models"]:
        model |= {"row_weights": [1], "row_weight_counts": [100]}
    verdicts = [*check_predictions(predicted["scores"]), check_last_value(None, None)]
    page = show(render_report("shoppers", verdicts, **predicted))
    assert not re.search(r"`|rows were weighted|[a-z]\.[A-Z]", page.locator("main").inner_text())
    expect(page.locator("#verdict h2")).to_have_text("The predictions are ready")
    expect(page.locator("nav a")).to_have_text(["Predictions", "All checks"])


def test_of_200_columns_the_worst_come_first_and_the_rest_unfold(show):
    source, copy = (pd.DataFrame(side).add_prefix("x") for side in np.random.default_rng(0).normal(size=(2, 200, 200)))
    page = show(html := copy_report(source, copy.assign(x150=copy["x150"] + 2)))
    expect(page.locator(".card:visible")).to_have_count(12)
    expect(page.locator(".card b").first).to_have_text("x150")
    page.get_by_text("The other 188 columns").click()
    expect(page.locator(".card:visible")).to_have_count(200)
    assert len(html) < 2_000_000


def test_the_users_text_stays_text(show):
    source, copy = (side.replace("plus", MARKUP).rename(columns={"age": MARKUP}) for side in (SOURCE, FRESH))
    quality = assessed(source, copy.assign(**{MARKUP: 20}), target=MARKUP)
    verdicts, treatments = list(checked(quality).values()), {"": {MARKUP: MARKUP}}
    page = show(render_report(MARKUP, verdicts, treatments=treatments, quality=quality, **predictions([MARKUP])))
    expect(page.locator("script, img[src=x]")).to_have_count(0)
    for place in ("h1", ".card b", ".ranking b", ".bar .name", ".associations th span", ".features td"):
        expect(page.locator(place).get_by_text(MARKUP, exact=True).first).to_be_visible()


def test_rare_categories_and_extreme_values_leave_no_trace():
    def report(secret, extreme):
        source = SOURCE.assign(stars=SOURCE["age"] // 20)
        source.loc[596:, ["plan", "income", "age", "stars"]] = secret, extreme, -extreme, extreme
        quality = assessed(source, source[120:], columns={"plan": {"kind": "category"}})
        return quality.lone.fidelity.distributions, render_report(
            "shoppers", list(checked(quality).values()), quality=quality
        )

    (distributions, html), (other_distributions, _) = report("Ambassador", 987_654_321), report("Bishop", 555_555)
    assert distributions == other_distributions
    assert "student" in html and "Ambassador" not in html


def test_what_one_entity_has_in_many_rows_leaves_no_trace():
    def distributions(secret, extreme):
        source = visits(60).reset_index(drop=True)
        source.loc[280:, ["patient", "ward", "pulse"]] = "P-00059", secret, extreme
        return assessed(source, source[60:280], entity="patient").lone.fidelity.distributions

    assert distributions("Ambassador", 5000) == distributions("Bishop", 300)
