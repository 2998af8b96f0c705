"""A run's checks as JUnit XML, which CI services show. Only a blocking check or an error fails a case."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from tree_assets.cli.terminal import printable
from tree_assets.config.database import DatabaseConfig
from tree_assets.config.project import Project
from tree_assets.config.table import Table
from tree_assets.core.files import atomic_write
from tree_assets.pipeline.outcome import Outcome
from tree_assets.pipeline.steps import beside, of_table
from tree_assets.quality.checks.catalogue import CHECKS, checks_of
from tree_assets.quality.checks.verdict import Verdict, skipped
from tree_assets.relational.source.options import LONE


def write_junit(path: Path, project: Project, outcomes: dict[str, list[Outcome]]) -> None:
    root = Element("testsuites", name="tree-assets")
    root.extend(_suite(name, table, outcomes[name]) for name, table in project.jobs.items())
    indent(root)
    with atomic_write(path) as temporary:
        ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)


def _suite(name: str, table: Table | DatabaseConfig, outcomes: list[Outcome]) -> Element:
    suite = Element("testsuite", name=name, time=f"{sum(outcome.seconds for outcome in outcomes):.3f}")
    verdicts = {
        beside(outcome.asset, verdict.name): verdict for outcome in outcomes for verdict in outcome.metadata.verdicts
    }
    subjects: dict[str, object] = {
        "source": True,
        "public": "public_secrets" in verdicts,
        "copy": table.synthesize,
        "database": isinstance(table, DatabaseConfig) and table.synthesize,
    }
    predicted = {LONE: table.predict} if isinstance(table, Table) else table.predict or {}
    is_private = table.synthesize and table.synthesize.epsilon
    for check in CHECKS.values():
        is_left_out = is_private and check in checks_of("database") and check not in checks_of("private")
        cases = [check.name] * bool(subjects.get(check.subject) and not is_left_out) + [
            of_table(predicted_table, check.name)
            for predicted_table, options in predicted.items()
            if options
            and {"predictions": True, "scored": options.apply_to, "walk_forward": options.walk_forward}.get(
                check.subject
            )
        ]
        for case_name in cases:
            case = SubElement(suite, "testcase", classname=name, name=case_name)
            _describe(case, verdicts.get(case_name) or skipped(check.name, "an earlier step failed"))
    for outcome in outcomes:
        if outcome.error:
            case = SubElement(suite, "testcase", classname=name, name=outcome.asset)
            SubElement(case, "error", message=printable(outcome.error))
    counted = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {count: str(len(suite.findall(f"testcase/{tag}"))) for count, tag in counted.items()}
    return suite


def _describe(case: Element, verdict: Verdict) -> None:
    """A case with no child but its output counts as passed, so a check that could not decide is marked as skipped."""
    message = printable(verdict.message)
    if verdict.blocks:
        SubElement(case, "failure", message=printable(f"{verdict.headline} {verdict.summary}")).text = message
    elif verdict.status in ("skipped", "undecided"):
        SubElement(case, "skipped", message=message)
    else:
        SubElement(case, "system-out").text = message if verdict.status == "passed" else f"WARNING: {message}"
