"""The check that the same analysis gives the same answer on the copy."""

from tree_assets.core.errors import counted, listed
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable
from tree_assets.quality.measures import Answer, CopyQuality, Undeclared
from tree_assets.quality.wording import number, percent

_FAULTS = {"lost": "is lost", "reversed": "has the wrong sign", "invented": "is only in the copy"}
_FAULTS_NAMED = 3
_SHRUNK = 0.8  # of a finding's real size
_FADED = 0.5  # of the same. If a typical one keeps less, it is only for want of rows that none is named as lost.
_SHORT = 0.5  # of the real length
_DECLARING = "List the analyses that matter under `analyses`, so that the copy is made to keep them. Trust no others."


def check_answers(quality: CopyQuality) -> Verdict:
    """It warns of each wrong answer. A declared finding that is lost, reversed or invented blocks the copy."""
    declared, undeclared = quality.answers.declared, quality.answers.undeclared
    if not (declared or undeclared):
        return inapplicable(
            "answers", "no analysis is declared, and there are too few rows or columns for random regressions"
        )
    wrong = {analysis.text: terms for analysis in declared if (terms := [a for a in analysis.answers if a.fault])}
    ranked = sorted(wrong, key=lambda text: not any(map(_blocks, wrong[text])))
    sentences = [_describe_declared(text, wrong[text]) for text in ranked[:_FAULTS_NAMED]]
    sentences += ["Each declared analysis keeps its findings."] * bool(declared and not wrong)
    kept = undeclared.agreement.get("kept", 1) if undeclared else 1
    sentences += [_describe_undeclared(undeclared, kept < _FADED)] if undeclared else []
    if kept < _SHRUNK:
        part = f"only {percent(kept)}" if kept > 0 else "none"
        sentences += [f"In the copy, a typical effect keeps {part} of its size."]
    sentences += ["The copy is short, so only a large difference can show."] * (quality.relative_length < _SHORT)
    faults = sum(map(len, wrong.values())) + len(undeclared.wrong if undeclared else ())
    if not faults and kept < _FADED:
        return Verdict("answers", "undecided", " ".join(sentences), advice=_DECLARING)
    is_blocking = any(_blocks(answer) for terms in wrong.values() for answer in terms)
    return at_most("answers", faults, 0, " ".join(sentences), configured=is_blocking)


def _blocks(answer: Answer) -> bool:
    return answer.fault != "changed"


def _describe_declared(text: str, wrong: list[Answer]) -> str:
    named = "; ".join(
        f"the result for {answer.term} is {answer.fault} ({number(answer.real)} in the real rows, "
        f"{number(answer.estimate)} in the copy)"
        for answer in sorted(wrong, key=_blocks, reverse=True)[:_FAULTS_NAMED]
    )
    return f"In {text!r}, {named}."


def _describe_undeclared(undeclared: Undeclared, has_faded: bool) -> str:
    compared = f"{counted(undeclared.slopes, 'coefficient')} of random regressions were compared with the real ones."
    if not (wrong := undeclared.wrong):
        if has_faded:
            return f"{compared} For this number of rows, their effects are too weak to be shown as either kept or lost."
        return f"{compared} No effect is lost, reversed or invented beyond what chance explains."
    named = "; ".join(
        f"that between {answer.term!r} and {answer.outcome!r} {_FAULTS[answer.fault]}"
        for answer in wrong[:_FAULTS_NAMED]
    )
    distrust = f" Distrust any analysis of {listed(undeclared.doubtful_columns)}." * bool(undeclared.doubtful_columns)
    which = ". Among them," if wrong[_FAULTS_NAMED:] else ":"
    return f"{compared} The copy gets {counted(len(wrong), 'relation')} wrong{which} {named}.{distrust}"
