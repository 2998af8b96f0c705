"""Dagster's UI and daemon, on loopback, with their records in the store."""

import json
import os
import runpy
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from tree_assets.config.project import load_project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.build import build_definitions
from tree_assets.store import make_private

CONFIG_VARIABLE = "TREE_ASSETS_CONFIG"
HOST = "127.0.0.1"
_LOOK_SECONDS = 2  # between two looks at the config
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


def serve(config: Path, port: int, announce: Callable[[str], None]) -> None:
    """Run `dagster dev` in this process, so that signals reach it and it stops its own children."""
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
    # The command is superseded by a tool for another kind of project.
    warnings.filterwarnings("ignore", "Function `dev_command`")
    os.environ |= {"DAGSTER_HOME": str(home), CONFIG_VARIABLE: str(config.absolute())}
    sys.argv = (
        f"dagster dev --module-name tree_assets.definitions --host {HOST} --port {port} --log-level warning".split()
    )
    announce(f"http://{HOST}:{port}/asset-groups")
    # Dagster treats SIGTERM as it does SIGINT, which a shell's background job would otherwise go on ignoring.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_reload_on_edit, args=(config, config.read_bytes(), port), daemon=True).start()
    runpy.run_module("dagster", run_name="__main__")


def _reload_on_edit(config: Path, loaded: bytes, port: int) -> None:
    """Have Dagster load the config after each edit. Its runs read the file anew, but its graph and sensors do not."""
    request = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    while True:
        time.sleep(_LOOK_SECONDS)
        # An editor may have moved the file aside, or the server may not be up yet. The next look tries again.
        with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port)) as server:
            if (text := config.read_bytes()) != loaded:
                server.request("POST", "/graphql", request, {"Content-Type": "application/json"})
                server.getresponse().read()
                loaded = text
