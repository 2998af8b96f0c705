"""Files of a public repository. A commit's hash fixes their contents, so git verifies what it fetches."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def checked_out(source: str, *paths: str) -> Iterator[Path]:
    """A temporary folder with these paths of `source`, which is "owner/repository@commit" on GitHub."""
    repository, commit = source.split("@")
    with tempfile.TemporaryDirectory() as folder:
        url = f"https://github.com/{repository}"
        subprocess.run(["git", "clone", "--quiet", "--filter=blob:none", "--no-checkout", url, folder], check=True)
        subprocess.run(["git", "sparse-checkout", "set", "--no-cone", *paths], cwd=folder, check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
        yield Path(folder)
