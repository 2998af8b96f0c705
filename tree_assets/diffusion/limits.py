"""How much of a table the synthesizer studies, and how large its noisy copies may grow."""

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.options import NoiseSettings

MAX_ROWS_STUDIED = 500_000
MAX_CELLS_STUDIED = 10_000_000
MAX_CLASSES = 20  # a category with more is left to the prior
MAX_COPIES = 10
MIN_BUDGET, MAX_BUDGET = 24_000, 72_000  # noisy rows for each level
WORK = 1_000_000  # noisy rows × the trees of one round
# A wide table gets fewer rows and rounds for each column, so that its time stays in bounds.
MAX_WORK, FEWEST_ROWS = 5_000_000, 6_000
MAX_TREES, FEWEST_ROUNDS = 20_000, 8  # of one level
MAX_LEVEL_BYTES = 2 << 30
MAX_TENSOR_BYTES = 64 << 30
_BYTES_PER_CELL = 8  # the noisy value and the clean one


def rows_studied(rows: int, columns: int) -> int:
    """A larger table is modelled from a random sample: more rows would cost memory, and change nothing."""
    return min(rows, MAX_ROWS_STUDIED, max(MAX_CELLS_STUDIED // max(columns, 1), 20_000))


def noisy_rows(rows: int, outputs: int, settings: NoiseSettings) -> int:
    """At each level. `outputs` are the trees of one round."""
    if settings.noise_samples_per_row != "auto":
        return settings.noise_samples_per_row * rows
    return min(max(WORK // max(outputs, 1), MIN_BUDGET), MAX_BUDGET, MAX_COPIES * rows, affordable_rows(outputs))


def affordable_rows(outputs: int) -> int:
    return max(MAX_WORK // max(outputs, 1), FEWEST_ROWS)


def affordable_rounds(outputs: int) -> int:
    return max(MAX_TREES // max(outputs, 1), FEWEST_ROUNDS)


def check_size(rows: int, columns: int, settings: NoiseSettings) -> None:
    level = noisy_rows(rows_studied(rows, columns), columns, settings) * columns * _BYTES_PER_CELL
    for size, limit, what, remedy in (
        (level, MAX_LEVEL_BYTES, "at each level", "noise_samples_per_row"),
        (level * settings.timesteps, MAX_TENSOR_BYTES, "in all", "noise_samples_per_row or timesteps"),
    ):
        if size > limit:
            raise TreeAssetsError(
                f"The noisy copies of this table would take {size / 2**30:,.1f} GiB {what}, "
                f"and the limit is {limit >> 30} GiB. Lower {remedy}."
            )
