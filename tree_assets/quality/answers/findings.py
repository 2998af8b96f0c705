"""Which findings a copy loses, reverses or invents, by more than chance would among so many coefficients."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from tree_assets.analyses.estimates import Estimates
from tree_assets.quality.answers.undeclared import Slope, agreement
from tree_assets.quality.estimates import WARNING_ALPHA
from tree_assets.quality.measures import Answer, Declared, Undeclared
from tree_assets.quality.wording import qualified
from tree_assets.relational.source.keys import Frames

DECLARED_ALPHA = 0.05  # It is lax, since a copy that is calibrated on an analysis is far closer than chance would be.
_SIGNIFICANT = 1.96  # standard errors, for an effect to be a finding
_MAX_CHANGE = 0.1  # of a declared coefficient, if that is beyond chance too
_EXAMPLES = 12


class Noise(NamedTuple):
    """The sampling error of a copy's coefficient, in real standard errors."""

    of_copy: float  # its own standard error
    of_difference: float  # from the real coefficient, if the copy is faultless


def judge_declared(fitted: Sequence[tuple[Estimates, Noise]], copy: Frames) -> list[Declared]:
    """Judge all the declared terms together, so that declaring more analyses blocks no more good copies."""
    compared = [_compared_terms(estimates, noise, copy) for estimates, noise in fitted]
    judged = iter(_judged([pair for terms in compared for pair in terms], DECLARED_ALPHA, math.inf))
    return [
        Declared(estimates.text, estimates.model.kind, [next(judged) for _ in estimates.terms], estimates.reading)
        for estimates, _ in fitted
    ]


def judge_undeclared(slopes: Sequence[tuple[Slope, Noise]]) -> Undeclared:
    """Judge the slopes, and keep one for each relation, which is the set of columns in an outcome and a term."""
    compared = []
    for slope, noise in slopes:
        real, synthetic, width = slope.real, slope.synthetic, slope.standard_error
        figures, fault = (real, synthetic, width, width * noise.of_copy, 0.0), _fault(real / width, synthetic / width)
        answer = Answer(slope.outcome, slope.term, list(slope.covariates), *figures, fault, columns=list(slope.columns))
        compared.append((answer, abs(synthetic - real) / width / noise.of_difference))
    subjects = [slope.subjects / max(noise.of_copy**2, 1) for slope, noise in slopes]  # A short copy has fewer.
    answers = _judged(compared, WARNING_ALPHA, subjects)
    relations = [frozenset(slope.columns) for slope, _ in slopes]
    wrong, examples = dict[frozenset[str], Answer](), dict[frozenset[str], Answer]()
    for index in sorted(range(len(answers)), key=lambda index: -compared[index][1]):
        if answers[index].fault:
            wrong.setdefault(relations[index], answers[index])
    for relation, answer in zip(relations, answers, strict=True):
        if relation not in wrong and abs(answer.real) > _SIGNIFICANT * answer.real_error and len(examples) < _EXAMPLES:
            examples.setdefault(relation, answer)
    counts = Counter(column for relation in wrong for column in sorted(relation))
    overall = {name: figure for name, figure in agreement([s for s, _ in slopes]).items() if not math.isnan(figure)}
    doubtful = [column for column, count in counts.most_common() if count > 1]
    return Undeclared(len(slopes), overall, list(wrong.values()), list(examples.values()), doubtful)


def _compared_terms(estimates: Estimates, noise: Noise, copy: Frames) -> list[tuple[Answer, float]]:
    """Each term's answer with what seems wrong with it, and by how many standard deviations of chance."""
    real, widths, compared = estimates.coefficients, estimates.standard_errors, []
    changes = estimates.errors(copy) * widths
    columns = sorted({qualified(*read) for read in estimates.model.reads(estimates.table)})
    for index, contrast in enumerate(estimates.model.contrasts(widths)):
        change, scale = changes[index], math.sqrt(contrast**2 @ widths**2)
        effect, shift = contrast @ real, contrast @ np.nan_to_num(changes)
        if math.isnan(change):  # No chance explains a term that the copy cannot estimate at all.
            fault, surprise = _fault(effect / scale, 0) or "changed", math.inf
        elif fault := _fault(effect / scale, (effect + shift) / scale):
            surprise = abs(shift) / scale
        else:
            fault = "changed" if abs(change) > _MAX_CHANGE * abs(real[index]) else ""
            surprise = abs(change) / widths[index]
        figures = real[index], real[index] + change, widths[index], widths[index] * noise.of_copy, real[index] - effect
        answer = Answer("", estimates.terms[index], [], *figures, fault, columns=columns)
        compared.append((answer, surprise / noise.of_difference))
    return compared


def _fault(real: float, synthetic: float) -> str:
    """What a reader of the copy would get wrong of an effect, if anything. Both are in real standard errors."""
    if abs(real) > _SIGNIFICANT and synthetic / real < 0.5:
        return "reversed" if synthetic / real < 0 and abs(synthetic) > _SIGNIFICANT else "lost"
    return "invented" if abs(real) <= _SIGNIFICANT < abs(synthetic) else ""


def _judged(compared: list[tuple[Answer, float]], alpha: float, subjects: Sequence[float] | float) -> list[Answer]:
    """Clear each fault that chance explains, by Benjamini and Hochberg's procedure over all the answers.

    So at most `alpha` of faultless copies keep one. A standard error that few `subjects` decide needs Student's t.
    """
    p_values = 2 * stats.t.sf([surprise if answer.fault else 0 for answer, surprise in compared], subjects)
    return [
        answer if adjusted <= alpha else replace(answer, fault="", suspected=answer.fault)
        for (answer, _), adjusted in zip(compared, stats.false_discovery_control(p_values), strict=True)
    ]
