"""Deterministic record linkage: rows that agree in all the columns of any match key are about one subject."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import MISSING, factorized


def link_rows(frame: pd.DataFrame, entity: Sequence[str], match_keys: Iterable[Sequence[str]]) -> np.ndarray:
    """Number the subjects in order of appearance, by the columns of their key and by the match keys.

    A row that nothing links to another is a subject by itself.
    """
    groupings = match_groups(frame, match_keys)
    if codes := [factorized(frame[name])[0] for name in entity if name in frame]:
        groupings.append(np.where(np.max(codes, axis=0) < 0, MISSING, combine_codes(codes)))
    return connected_components(groupings, len(frame))


def match_groups(frame: pd.DataFrame, keys: Iterable[Sequence[str]]) -> list[np.ndarray]:
    """Number the distinct combinations of each match key whose columns are all in the frame.

    A row whose first cell is empty or zero gets -1, since unrelated people share such values.
    """
    keys = [key for key in keys if all(name in frame for name in key)]
    codes = {name: informative_codes(frame[name]) for name in {name for key in keys for name in key}}
    return [np.where(codes[key[0]] < 0, MISSING, combine_codes(codes[name] for name in key)) for key in keys]


def informative_codes(series: pd.Series) -> np.ndarray:
    """Number a column's values, with -1 for a cell that is empty or zero."""
    if series.dtype.kind in "iufmM":
        codes, values = pd.factorize(series)
        is_zero = np.asarray(values == 0, bool) if series.dtype.kind in "iuf" else np.zeros(len(values), bool)
    else:
        codes, values = factorized(series)
        is_zero = np.asarray(values.str.fullmatch(r"[\s0.,-]*"), bool)
    return np.where(np.append(is_zero, True)[codes], MISSING, codes)


def combine_codes(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Number the combinations of one or more columns of codes, in order of appearance. A code may be -1."""
    groups = np.zeros(1, np.int64)
    for codes in columns:
        groups = pd.factorize(groups * (int(codes.max(initial=0)) + 2) + codes + 1)[0]
    return groups


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's group."""
    return pd.Series(groups).groupby(groups, sort=False).cumcount().to_numpy()


def connected_components(groupings: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Number the connected components of the rows, in order of appearance.

    Two rows are connected if any grouping puts them in the same group. A negative code is no group.
    """
    if not (groupings and rows):
        return np.arange(rows)
    # A cached run reads schemas, and must not pay for importing SciPy.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    members = [np.flatnonzero(groups >= 0) for groups in groupings]
    leaders = []
    for groups, positions in zip(groupings, members, strict=True):
        leader = np.zeros(groups.max(initial=0) + 1, np.int64)
        leader[groups[positions]] = positions
        leaders.append(leader[groups[positions]])
    edges = np.concatenate(members), np.concatenate(leaders)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(rows, rows))
    return pd.factorize(connected_components(graph, directed=False)[1])[0]
