"""The files that a source's path stands for."""

import glob
from pathlib import Path

from tree_assets.core.errors import TreeAssetsError, nearest


def source_files(path: str | Path) -> list[Path]:
    """The file itself, the Parquet files under a folder, or the matches of a glob, in a fixed order."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [file for file in path.rglob("*.parquet") if not _is_hidden(file.relative_to(path))]
        problem = f"The folder {path} holds no Parquet files. Name a file, or a pattern such as {path / '*.csv'}."
    elif glob.has_magic(str(path)):
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (may be absolute)
        problem = f"No file matches {path}."
    else:
        found = []
        problem = f"{path} does not exist.{nearest(path.name, (file.name for file in path.parent.glob('*')))}"
    if files := sorted(file for file in found if file.is_file()):
        return files
    raise TreeAssetsError(problem)


def _is_hidden(path: Path) -> bool:
    # Spark and its kin keep unfinished work under such names.
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)
