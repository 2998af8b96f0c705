"""Dagster's UI and daemon, on loopback, with their records in the store."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from tree_assets.config.project import load_project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.build import build_definitions
from tree_assets.store import make_private

CONFIG_VARIABLE = "TREE_ASSETS_CONFIG"
HOST = "127.0.0.1"
_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 2
"""
# A run that has no config of its own prints every event at the instance's level, which is DEBUG by default.
_LOGGING = "python_logs:\n  python_log_level: INFO\n"


def serve(config: Path, port: int, announce: Callable[[str], None]) -> NoReturn:
    """Become `dagster dev`, so that signals reach it and it stops its own children."""
    build_definitions(config)  # a mistake in the config is told here, not in a server's log
    project = load_project(config)
    for table in project.tables.values():
        if asset := table.source.asset:
            raise TreeAssetsError(f"Only your own Dagster project can load the asset {asset}. Start the UI there.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise TreeAssetsError(f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Set --port.") from None
    make_private(project.store)
    home = project.store / "dagster"
    home.mkdir(exist_ok=True)
    settings = path.read_text() if (path := home / "dagster.yaml").exists() else _SETTINGS
    if "python_logs" not in settings:
        path.write_text(f"{settings.rstrip()}\n{_LOGGING}")
    environment = {
        "PYTHONWARNINGS": "ignore:Function `dev_command`",  # it is superseded by a tool for another kind of project
        **os.environ,
        "DAGSTER_HOME": str(home),
        CONFIG_VARIABLE: str(config.absolute()),
    }
    options = f"--module-name tree_assets.definitions --host {HOST} --port {port} --log-level warning".split()
    announce(f"http://{HOST}:{port}/asset-groups")
    # Dagster treats SIGTERM as it does SIGINT, which a shell's background job would otherwise go on ignoring.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    become([sys.executable, "-m", "dagster", "dev", *options], environment)


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Replace this process by the command. Windows cannot, so there it waits for a child, which Ctrl-C reaches too."""
    if sys.platform != "win32":
        os.execve(command[0], command, environment)
    child = subprocess.Popen(command, env=environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise SystemExit(child.wait())
