import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx

from scripts.settings_page import page
from tests.support import eventually, free_port, running, walk_items, walks, written

ROOT = Path(__file__).parents[1]


def test_the_settings_page_is_what_the_code_says():
    stored = (ROOT / "docs" / "settings.md").read_text()
    assert stored == page(), "run: python scripts/settings_page.py > docs/settings.md"


def test_links_lead_to_pages_and_headings():
    for path in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / name if name else path
            assert target.exists(), (path, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readmes_examples(home, tmp_path):
    """The home already has these files' model, so that training is quick."""
    port, text = free_port(), (ROOT / "README.md").read_text()
    text = text.replace("localhost:8000", f"127.0.0.1:{port}").replace('"42"', '"A7"')
    _, starting, requests, python = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    written(tmp_path, walks())
    written(tmp_path, walk_items(), "items.csv")
    variables = {"INTENTLY_HOME": str(home.path), "INTENTLY_PORT": str(port)}
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    commands = starting.splitlines()[1].replace("&& ", "&& exec ")
    with running(["sh", "-c", commands], cwd=tmp_path, env=os.environ | variables):
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz").is_success, 100)
        said = subprocess.check_output(["sh", "-ec", requests], text=True)
        assert "item_id='A8'" in subprocess.check_output([sys.executable, "-c", python], text=True)
    before, receipt, after = json.loads(f"[{said.replace('}{', '},{')}]")
    assert (before["strategy"], receipt["accepted"]) == ("trending", 1)
    assert after["items"][0]["item_id"] == "A8"
