import os
import subprocess
from pathlib import Path

import pytest

REPO = Path(__file__).parents[2]
DEMO, OWN = "1  generated-events.csv, generated-items.csv: 9 events", "1  events.csv: 9 events"


def test_keys_are_random_private_and_never_replaced(tmp_path):
    (file := tmp_path / ".env").write_text("INTENTLY_API_KEY=mine")
    subprocess.run(["sh", REPO / "scripts/keys.sh", file], check=True)
    keys = dict(line.split("=") for line in file.read_text().splitlines())
    assert keys.pop("INTENTLY_API_KEY") == "mine"
    assert [len(key) for key in set(keys.values())] == [48] * 3
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("files", "imports", "has_model", "expected"),
    [
        ([".gitignore"], "", False, "ran demo --no-serve --home home"),
        (["events.csv"], "", False, "ran train in/events.csv"),
        (["events.csv.gz", "items.jsonl"], "", False, "in/events.csv.gz --items in/items.jsonl"),
        ([], OWN, False, "ran train"),
        ([], DEMO, False, "ran demo --no-serve --home home"),
        ([], OWN, True, "nothing is imported or trained."),
        ([], DEMO, True, "nothing is imported or trained."),
        (["events.csv"], OWN, True, "nothing is imported or trained."),
        (["events.csv"], DEMO, True, "Error: This home holds the demo shop"),
        (["log.csv"], "", False, "Error: The import folder has no events.* file"),
        (["events.csv", "events.parquet"], "", False, "Error: Keep only one"),
    ],
)
def test_the_first_model_is_trained_once_and_never_mixes_in_the_demo(
    tmp_path, files, imports, has_model, expected
):
    for folder in "in", "home/models":
        (tmp_path / folder).mkdir(parents=True)
    for name in [f"in/{name}" for name in files] + ["home/models/state.json"] * has_model:
        (tmp_path / name).touch()
    stand_in = tmp_path / "intently"
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = imports ] && echo "{imports}" || echo "ran $*"')
    stand_in.chmod(0o755)
    result = subprocess.run(
        ["sh", REPO / "deploy/first-model.sh", "in"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "INTENTLY_HOME": "home"},
        capture_output=True,
        text=True,
    )
    if expected.startswith("Error"):
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.startswith(expected)
    else:
        assert result.returncode == 0
        assert result.stdout.strip().endswith(expected)
