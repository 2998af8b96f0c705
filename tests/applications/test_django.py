"""The tutorial's way from a real Django project's database to a login on its copy."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from tests.copies import QUICK
from tests.workspace import command

FIXTURES = """
insert into auth_user (username, password, is_superuser, is_staff, is_active, first_name, last_name, email, date_joined)
values ('developer', '{}', true, true, true, '', '', '', current_timestamp);
"""


def manage(action, database):
    script = Path(__file__).with_name("manage.py")
    return json.loads(subprocess.check_output([sys.executable, script, action, database]))


def test_a_developer_logs_in_to_the_admin_on_the_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROD_URL", "sqlite:///prod.sqlite")
    monkeypatch.setenv("STAGING_URL", "sqlite:///staging.sqlite")
    Path("fixtures.sql").write_text(FIXTURES.format(manage("fill", "prod.sqlite")))
    assert command("init", "--url-env", "PROD_URL").exit_code == 0
    config = yaml.safe_load(Path("tables.yaml").read_text())
    to = {"url_env": "STAGING_URL", "after": "fixtures.sql"}
    config["databases"]["prod"]["synthesize"] = QUICK | {"holdout": 0, "n_jobs": 1, "to": to}
    Path("tables.yaml").write_text(yaml.safe_dump(config))

    printed = command("run")
    assert printed.exit_code == 0, printed.output
    assert "Warning from public_personal" not in printed.output
    assert b"zork" not in Path("staging.sqlite").read_bytes()
    assert manage("visit", "staging.sqlite") == {
        "real password works": False,
        "login": 302,
        "pages": [200],
        "notes are about": ["Order", "User"],
    }
