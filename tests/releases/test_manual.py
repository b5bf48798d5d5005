"""Programs that follow a released manual keep working."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import polars as pl
import pytest

from tests.support import eventually, free_port, running

MANUAL = Path(__file__).with_name("manual-0.1.0.md")


class Reader:
    """Runs the manual's examples in a folder, against a server on a free port."""

    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"http://127.0.0.1:{port}"
        text = MANUAL.read_text().replace("localhost:8000", f"127.0.0.1:{port}")
        text = text.replace("/backups/", "").replace(".intently-demo", ".intently")
        text = text.replace("curl 1", "curl -f 1").replace("curl '", "curl -f '")
        text = text.replace("curl -X", "curl -f -X")
        self._pages = dict(page.split("\n", 1) for page in text.split("\n## ")[1:])
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._variables = os.environ | {"INTENTLY_PORT": str(port), "PATH": path, "no_proxy": "*"}

    def examples(self, page, language="sh"):
        return re.findall(rf"```{language}\n(.*?)```", self._pages[page], re.DOTALL)

    def shell(self, *examples):
        return self._printed("bash", "-ec", "".join(examples))

    def python(self, page):
        return self._printed(sys.executable, "-c", "".join(self.examples(page, "python")))

    def serving(self, line):
        command = ["bash", "-ec", line.replace("intently serve", "exec intently serve")]
        return running(command, cwd=self.folder, env=self._variables)

    def wait_until_ready(self):
        eventually(lambda: httpx.get(f"{self.url}/readyz", trust_env=False).is_success, 150)

    def _printed(self, *command):
        return subprocess.check_output(command, cwd=self.folder, env=self._variables, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("pinned", [Path(__file__).parent / "format-1"], indirect=True)
def test_the_released_manuals_examples_run(pinned, tmp_path):
    reader = Reader(shutil.copytree(pinned.files, tmp_path / "reader"))
    starting, requests = reader.examples("README")
    with reader.serving(starting.splitlines()[1]):
        reader.wait_until_ready()
        assert reader.shell(requests).count('"score"') == 6
        assert reader.python("README").count("item_id=") == 3
        assert '{"accepted":2,"duplicates":0}' in reader.shell(*reader.examples("api"))
        assert reader.shell(*reader.examples("guide")).count('"strategy"') == 7
        assert "title" in pl.read_csv(reader.folder / "email.csv")
        assert re.search(r"(?s)\['.*user_id,rank.*422 body\.k\n$", reader.python("client"))

        for name in "invoices.csv", "undone.csv":  # So that there is an import 3 to undo.
            reader.shell(f"intently import {name}")
        assert "Import 3 is undone" in reader.shell(*reader.examples("operations"))
        assert "PROBLEM" not in reader.shell(*reader.examples("runbook"))
        schedules, jobs = reader.examples("retraining")
        queue, ask = jobs.splitlines()
        job_id = re.search(r'"id":"(\w+)"', reader.shell(queue))[1]
        assert '"kind":"train"' in reader.shell(ask.replace("ID", job_id))

    for schedule in schedules.splitlines():
        with reader.serving("".join(reader.examples("data")) + schedule):
            reader.wait_until_ready()
    assert "sasrec" in reader.shell(*reader.examples("accuracy"))
    assert "shape: (5, 5)" in reader.python("notebooks")
