"""Budgets: how many rows the synthesizer trains on, and how large its noisy copies and forests may grow."""

from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.options import NoiseSettings

MAX_TRAINING_ROWS = 500_000
MAX_TRAINING_CELLS = 10_000_000
MAX_CELLS_AT_ONCE = 600_000
MAX_COPIES = 6
USUAL_NOISY_ROWS = 20_000, 40_000  # the minimum and the maximum, at each timestep
USUAL_COST = 1_000_000  # noisy rows × outputs
# A wide table gets fewer rows and rounds for each output, so that its time stays in bounds.
WIDE_FROM, MIN_NOISY_ROWS = 40, 6_000  # variables, and rows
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


def width_factor(variables: int) -> float:
    """The cost of a table's trees relative to a narrow table's: there are more trees, and each reads more features."""
    return max(variables / WIDE_FROM, 1) ** 2


def noisy_rows(rows: int, variables: int, outputs: int, settings: NoiseSettings) -> int:
    """How many noisy rows to make at each timestep, for models with `outputs` outputs in total."""
    if settings.noise_samples_per_row != "auto":
        return settings.noise_samples_per_row * rows
    minimum, maximum = USUAL_NOISY_ROWS
    usual = min(max(USUAL_COST // max(outputs, 1), minimum), maximum)
    return min(max(int(usual / width_factor(variables)), MIN_NOISY_ROWS), MAX_COPIES * rows)


def max_rounds(outputs: int) -> int:
    """The maximum number of boosting rounds for models with `outputs` outputs in total."""
    return min(max(MAX_TREES // max(outputs, 1), MIN_ROUNDS), MAX_ROUNDS)


def check_size(rows: int, columns: int, settings: NoiseSettings) -> None:
    """Raise `TreeAssetsError` if the noisy copies of such a table would be too large."""
    timestep_bytes = noisy_rows(training_rows(rows, columns), columns, columns, settings) * columns * _BYTES_PER_CELL
    for size, limit, what, remedy in (
        (timestep_bytes, MAX_TIMESTEP_BYTES, "at each timestep", "noise_samples_per_row"),
        (timestep_bytes * settings.timesteps, MAX_TENSOR_BYTES, "in all", "noise_samples_per_row or timesteps"),
    ):
        if size > limit:
            raise TreeAssetsError(
                f"The noisy copies of this table would take {size / 2**30:,.1f} GiB {what}, "
                f"and the limit is {limit >> 30} GiB. Lower {remedy}."
            )
