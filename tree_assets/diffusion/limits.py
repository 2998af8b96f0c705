"""Budgets: how many rows the synthesizer trains on, and how large its noisy copies and forests may grow."""

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.options import NoiseSettings

MAX_TRAINING_ROWS = 500_000
MAX_TRAINING_CELLS = 10_000_000
MAX_CELLS_AT_ONCE = 600_000
MAX_COPIES = 6
USUAL_NOISY_ROWS = 20_000, 40_000  # the least and the most, at each timestep
USUAL_COST = 1_000_000  # noisy rows × outputs
# A wide table gets fewer rows and rounds for each output, so that its time stays in bounds.
MAX_COST, MIN_NOISY_ROWS = 5_000_000, 6_000
MAX_TREES, MIN_ROUNDS, MAX_ROUNDS = 20_000, 8, 300  # at each timestep
MAX_TIMESTEP_BYTES = 2 << 30
MAX_TENSOR_BYTES = 64 << 30
_BYTES_PER_CELL = 8  # the noisy value and the clean one


def training_rows(rows: int, columns: int) -> int:
    """How many rows to train on. More would cost memory, and change nothing."""
    return min(rows, MAX_TRAINING_ROWS, max(MAX_TRAINING_CELLS // max(columns, 1), 20_000))


def rows_at_once(fields: int) -> int:
    """How many candidates to finish together, which bounds the memory of sampling."""
    return min(max(MAX_CELLS_AT_ONCE // fields, 1024), 16_384)


def noisy_rows(rows: int, outputs: int, settings: NoiseSettings) -> int:
    """How many noisy rows to make at each timestep, for models with so many outputs in all."""
    if settings.noise_samples_per_row != "auto":
        return settings.noise_samples_per_row * rows
    least, most = USUAL_NOISY_ROWS
    return min(max(USUAL_COST // max(outputs, 1), least), most, MAX_COPIES * rows, max_noisy_rows(outputs))


def max_noisy_rows(outputs: int) -> int:
    """The most rows that models with so many outputs in all may train on."""
    return max(MAX_COST // max(outputs, 1), MIN_NOISY_ROWS)


def max_rounds(outputs: int) -> int:
    """The most boosting rounds that they may take."""
    return min(max(MAX_TREES // max(outputs, 1), MIN_ROUNDS), MAX_ROUNDS)


def check_size(rows: int, columns: int, settings: NoiseSettings) -> None:
    """Raise `TreeAssetsError` if the noisy copies of such a table would be too large."""
    each = noisy_rows(training_rows(rows, columns), columns, settings) * columns * _BYTES_PER_CELL
    for size, limit, what, remedy in (
        (each, MAX_TIMESTEP_BYTES, "at each timestep", "noise_samples_per_row"),
        (each * settings.timesteps, MAX_TENSOR_BYTES, "in all", "noise_samples_per_row or timesteps"),
    ):
        if size > limit:
            raise TreeAssetsError(
                f"The noisy copies of this table would take {size / 2**30:,.1f} GiB {what}, "
                f"and the limit is {limit >> 30} GiB. Lower {remedy}."
            )
