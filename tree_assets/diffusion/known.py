"""From the cells that a user gives to the numbers and codes that the diffusion holds."""

import numpy as np

from tree_assets.diffusion.lookups import draw_agreeing
from tree_assets.diffusion.rows import Known, Rows
from tree_assets.diffusion.space import Space


def known_rows(
    space: Space, shares: list[np.ndarray], cells: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> Known:
    numbers, codes = (np.zeros((len(cells), width), bool) for width in (len(space.numbers), len(shares)))
    if not known.any():
        return Known(Rows(numbers.astype(np.float32), codes.astype(np.int32)), numbers, codes)
    rows = space.encode(np.where(known, cells, np.nan)).draw(rng)
    places = space.form_places
    for i, number in enumerate(space.numbers):
        numbers[:, i] = known[:, number.field] & ~np.isnan(cells[:, number.field])
        if i in places:
            # Whether a cell equals another is open while that one is.
            open_twins = [
                ~known[:, form.other] & (rows.codes[:, places[i]] > code)
                for code, form in enumerate(number.forms)
                if form.kind == "equal"
            ]
            codes[:, places[i]] = known[:, number.field] & ~np.any(open_twins, axis=0)
    for j, category in enumerate(space.categories):
        codes[:, j] = known[:, category.field]
        lookups = [lookup for lookup in space.lookups if lookup.category == j]
        implied = ~codes[:, j] & known[:, [lookup.field for lookup in lookups]].any(axis=1)
        if implied.any():
            rows.codes[implied, j] = draw_agreeing(shares[j], lookups, cells[implied], known[implied], rng)
            codes[implied, j] = True
    return Known(Rows(np.nan_to_num(rows.numbers), rows.codes), numbers, codes)
