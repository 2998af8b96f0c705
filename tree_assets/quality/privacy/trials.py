"""An attack's score on each subject, and the estimate that one fit, or several, give of its success."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tree_assets.quality.estimates import Estimate, auc_standard_error, rate_difference
from tree_assets.quality.ranks import midranks

_COIN = 0.5  # the AUC of a guess
_ALLOWANCE_SCALE, _MAX_ALLOWANCE = 0.1, 0.15
# Cross-fitting looks at its interval after every fit. As with Pocock's boundary, a wider one makes up for that.
_REPEATED_LOOKS = 1.2
_UNSEEN_SUCCESSES = 1.5  # An attack that never succeeded on n subjects may still have a rate of 3/n, which is 2 errors.


@dataclass(frozen=True)
class Trial:
    """One attack on one copy.

    Attributes
    ----------
    subjects : ndarray of shape (targets,)
        Who each target is. A subject has the same number in every fit.
    is_member : ndarray of shape (targets,)
        Whether the copy's model was fitted on the target.
    scores : ndarray of shape (targets,)
        Whether the attack succeeded, or else the rank of the target's closeness to the copy, from 0 to 1.
    columns : sequence of str
        The columns that the attack is about.
    tests : int
        The number of such attacks, of which the worst is checked.
    full_size : int
        The number of subjects from which on the attack gets no allowance.
    """

    subjects: np.ndarray
    is_member: np.ndarray
    scores: np.ndarray
    columns: Sequence[str] = ()
    tests: int = 1
    full_size: int = 300

    @classmethod
    def of_distances(cls, subjects: np.ndarray, is_member: np.ndarray, distances: np.ndarray) -> Self:
        """The trial of an attacker who takes the targets that are closest to the copy for its members."""
        return cls(subjects, is_member, midranks(-distances, np.sort(-distances)))


Trials = dict[str, list[Trial]]  # by the name of its check, an attack's trial, or one for each column


def estimate(trials: Sequence[Trial]) -> Estimate:
    """The AUC or the advantage of an attack, from its trial in each fit. Every trial has members and non-members.

    The figure is the members' mean score less the non-members', within each fit. Once the subjects have been on both
    sides, each is compared with itself, which cancels how typical or unusual it is. The standard error is then
    clustered by subject, so no number of fits makes it smaller than the differences between the subjects allow.
    """
    subjects = np.unique(np.concatenate([trial.subjects for trial in trials]), return_inverse=True)[1]
    is_member = np.concatenate([trial.is_member for trial in trials])
    scores = np.concatenate([trial.scores for trial in trials])
    sides = np.concatenate([trial.is_member - trial.is_member.mean() for trial in trials])
    centred = np.concatenate([trial.scores - trial.scores.mean() for trial in trials])
    gap, count, is_rate = float(sides @ centred / (sides @ sides)), int(subjects.max()) + 1, scores.dtype == bool
    if len(trials) > 1 and np.sum(~is_member) >= count:
        residuals = np.bincount(subjects, sides * (centred - gap * sides))
        error = _REPEATED_LOOKS * math.sqrt(residuals @ residuals * count / (count - 1)) / float(sides @ sides)
        error = max(error, is_rate * _UNSEEN_SUCCESSES / count)
    elif is_rate:
        error = rate_difference(scores, is_member).standard_error
    else:
        error = auc_standard_error(int(is_member.sum()), int(np.sum(~is_member)))
    allowed = allowance(count, trials[0].full_size)
    found = Estimate(gap, error, trials[0].columns, tests=trials[0].tests, allowance=allowed, fits=len(trials))
    return replace(found, control=float(scores[~is_member].mean())) if is_rate else replace(found, value=_COIN + gap)


def allowance(subjects: int, full_size: int) -> float:
    """What an attack may gain on a small table, where a useful model lies nearer to its n members by about 1/√n."""
    return float(np.clip(_ALLOWANCE_SCALE * (math.sqrt(full_size / subjects) - 1), 0, _MAX_ALLOWANCE))
