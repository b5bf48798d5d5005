"""The deployment files agree with the product. deploy/check.sh checks them with their own tools."""

import json
import re
import time
from pathlib import Path

import typer.main
import yaml

from intently.cli.main import app
from intently.config.settings import Settings

REPO = Path(__file__).parents[2]
PATTERNS = "Dockerfile", "docker-compose.yml", ".github/*/*", "scripts/*.sh", "deploy/[!i]*/**/*.*"
FILES = [path for pattern in (*PATTERNS, "deploy/*.*") for path in REPO.glob(pattern)]
PAGES = [REPO / f"docs/{name}.md" for name in ("deploy", "install", "runbook")]
TEXT = "\n".join(path.read_text() for path in FILES + PAGES if path.suffix != ".pyc")


def loaded(name):
    return yaml.safe_load((REPO / name).read_text())


RULES = loaded("deploy/monitoring/alerts.yml")["groups"][0]["rules"]


def pods():
    for workload in loaded("deploy/kubernetes/base/workloads.yaml")["items"]:
        yield workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def test_every_variable_is_a_setting():
    settings = {f"INTENTLY_{name.upper()}" for name in Settings.model_fields}
    assert set(re.findall(r"INTENTLY_[A-Z_]+", TEXT)) <= settings


def test_every_command_and_option_exists():
    starts = [each.get("command") for each in loaded("docker-compose.yml")["services"].values()]
    starts += [own["args"] for pod in pods() for own in pod["containers"] if "command" not in own]
    lines = [" ".join(words) for words in starts if words and isinstance(words, list)]
    # In code, after `exec`, or starting a line that has an option.
    start = r"(?:[`(]|exec (?:\w+ )?|-- |^ *(?=[^`\n]* -))intently |^ +api "
    lines += re.findall(rf"(?:{start})([a-z][^`\n|#&]*)", TEXT, re.MULTILINE)
    assert {"worker", "serve", "train", "backup", "demo"} <= {line.split()[0] for line in lines}
    for line in lines:
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for own in command.params for name in own.opts + own.secondary_opts}
        assert {word for word in words if word.startswith("-")} <= options, line


def test_no_pod_is_given_service_links():
    assert all(pod["enableServiceLinks"] is False for pod in pods())


def test_the_gpu_install_pins_the_same_torch():
    versions = [
        re.findall(r"^torch=+(.*)", (REPO / name).read_text(), re.MULTILINE)
        for name in ("constraints.txt", "deploy/constraints-gpu.txt")
    ]
    assert versions[0] == versions[1]


def test_every_alert_has_a_remedy():
    remedies = re.findall(r"^\| `(Intently\w+)` \|.+\|.+\|$", PAGES[2].read_text(), re.MULTILINE)
    assert remedies == [rule["alert"] for rule in RULES]


def test_alerts_and_the_dashboard_ask_for_what_the_server_exposes(server):
    server.send_events({"user_id": "watched", "item_id": "A1"})
    server.listed("watched")
    exposed = server.get("/metrics").text
    panels = json.loads((REPO / "deploy/monitoring/dashboard.json").read_text())["panels"]
    queries = " ".join(own["expr"] for own in RULES + [t for p in panels for t in p["targets"]])
    assert set(re.findall(r"intently_\w+", queries)) <= set(re.findall(r"^\w+", exposed, re.M))
    labels = re.findall(r"(\w+)[=!][~=]?\"", queries) + re.findall(r"by \((.*?)\)", queries)
    assert set(", ".join(labels).split(", ")) <= {"job", *re.findall(r'(\w+)="', exposed)}
    trained = re.search(r"^intently_model_timestamp_seconds (.*)", exposed, re.M)
    assert 0 <= time.time() - float(trained[1]) < 3600


def test_the_settings_shown_for_an_env_file_work_as_kubectl_reads_them():
    """kubectl takes all that follows the = as the value, quotes included."""
    shown = dict(re.findall(r"`INTENTLY_(\w+)=([^`]+)`", PAGES[0].read_text()))
    settings = Settings.load(**{name.lower(): value for name, value in shown.items()})
    assert settings.retrain == "0 3 * * *"
