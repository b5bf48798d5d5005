"""Replay the Dockerfile and the Compose file without a container engine.

    python deploy/replay.py [--gpu]

Each image is installed into a new virtual environment by its own instructions, with its paths moved
under a temporary folder. Compose's services are then started by their own commands and variables.
Needs Python 3.14, Compose ($COMPOSE), redis-server and tini. The apt step, the user and the mounts
are not replayed. A variable named like a build argument, such as TORCH_INDEX, replaces it.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from string import Template

REPO = Path(__file__).resolve().parents[1]


class Image:
    def __init__(self, root, target):
        self.root, self.target = root, target
        self.env = {k: v for k, v in os.environ.items() if not re.match("INTENTLY_|PYTHON", k)}
        self.given = {}
        for verb, rest in instructions(target):
            self.follow(verb, self.moved(rest))

    def moved(self, text):
        text = re.sub(r"(?<![\w/])/(src|opt/intently)\b", rf"{self.root}/{self.target}/\1", text)
        return re.sub(r"(?<![\w/])/(data|import)\b", rf"{self.root}/\1", text)

    def follow(self, verb, rest):
        self.given[verb] = rest
        folder = Path(self.given.get("WORKDIR", self.root))
        folder.mkdir(parents=True, exist_ok=True)
        if verb in {"ENV", "ARG"}:
            for name, value in (pair.split("=", 1) for pair in shlex.split(rest)):
                if verb == "ENV" or name not in self.env:
                    self.env[name] = Template(value).substitute(self.env)
        elif verb == "COPY":
            source, target = rest.split()
            allowed = re.findall("^!(.*)", (REPO / ".dockerignore").read_text(), re.MULTILINE)
            assert source in {".", *allowed}, f".dockerignore hides {source}"
            for name in allowed if source == "." else [source]:
                copy = folder / target / (name if source == "." else Path(name).name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if (REPO / name).is_dir() else shutil.copy)(REPO / name, copy)
        elif verb == "RUN" and "apt-get" not in rest:
            print(f"{self.target}: {rest}", flush=True)
            subprocess.run(rest, shell=True, check=True, cwd=folder, env=self.env)

    def packages(self):
        listed = subprocess.check_output(["pip", "list", "--format=json"], env=self.env)
        return {each["name"] for each in json.loads(listed)}

    def started(self, service):
        """Popen's arguments for a Compose service."""
        words = service.get("entrypoint") or json.loads(self.given["ENTRYPOINT"])
        own = service.get("command")
        words = [*words, *(json.loads(self.given["CMD"]) if own is None else own)]
        env = self.env | {k: self.moved(v) for k, v in service["environment"].items()}
        return {"args": [*map(self.moved, words)], "env": env, "cwd": self.given["WORKDIR"]}

    def is_healthy(self, service):
        check = json.loads(self.given["HEALTHCHECK"].partition("CMD")[2])
        start = self.started(service) | {"args": check}
        return subprocess.run(**start, capture_output=True).returncode == 0


def instructions(target):
    text = (REPO / "Dockerfile").read_text().replace("\\\n", " ")
    stage = re.search(rf"^FROM (\S+) AS {target}\n(.*?)(?=^FROM|\Z)", text, re.M | re.S)
    own = re.findall("^([A-Z]+) (.*)", stage[2], re.M)
    return own if ":" in stage[1] else instructions(stage[1]) + own


def compose_services(root):
    """With new keys, and on free loopback ports."""
    subprocess.run(["sh", REPO / "scripts/keys.sh", root / "keys"], check=True)
    compose = shlex.split(os.environ.get("COMPOSE", "docker compose"))
    compose += ["--env-file", root / "keys", "--profile", "gpu", "config", "--format", "json"]
    redis, port = free_port(), free_port()
    text = subprocess.check_output(compose, cwd=REPO, text=True)
    services = json.loads(text.replace("@redis:6379", f"@127.0.0.1:{redis}"))["services"]
    services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", redis]
    here = {"INTENTLY_HOST": "127.0.0.1", "INTENTLY_PORT": port, "INTENTLY_DEVICE": "auto"}
    for service in services.values():
        service["environment"] |= here | {"TINI_SUBREAPER": "1", "INTENTLY_LOG_REQUESTS": "0"}
    return services


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(1)


@contextmanager
def running(**start):
    with subprocess.Popen(**start) as process:
        try:
            yield process
        finally:
            process.terminate()
        assert process.wait(30) == 0, f"{process.args} did not stop cleanly"


def check_stack(root, services, api, worker):
    """`api` and `worker` are each an image and a service."""
    variables = api[1]["environment"]

    def call(method, path, body=None):
        connection = HTTPConnection("127.0.0.1", variables["INTENTLY_PORT"])
        headers = {"Authorization": f"Bearer {variables['INTENTLY_ADMIN_KEY']}"}
        headers["Content-Type"] = "application/json"
        connection.request(method, path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        assert answer.status < 300, answer.read()
        return json.load(answer)

    assert not api[0].is_healthy(api[1])
    with ExitStack() as stack:
        stack.enter_context(running(args=services["redis"]["command"], cwd=root))
        time.sleep(2)
        both = [stack.enter_context(running(**i.started(service))) for i, service in (worker, api)]
        until(lambda: any(p.poll() is not None for p in both) or api[0].is_healthy(api[1]))
        path = f"/v1/users/{api[0].target}/recommendations"
        item = call("GET", path)["items"][0]["item_id"]
        call("POST", "/v1/events", {"user_id": api[0].target, "item_id": item})
        assert call("GET", path)["strategy"] == "personal"
        job = call("POST", "/v1/jobs", {"kind": "train", "settings": {"fit.epochs": 1}})["id"]
        until(lambda: call("GET", f"/v1/jobs/{job}")["status"] not in {"queued", "running"})
        ended = call("GET", f"/v1/jobs/{job}")
        assert ended["status"] == "succeeded", ended


def main(root):
    (root / "import").mkdir()
    services = compose_services(root)
    serve, train = Image(root, "serve"), Image(root, "train")
    assert "torch" not in serve.packages()
    for _ in range(2):
        subprocess.run(**train.started(services["first-model"]), check=True)
    assert len(list(root.glob("data/home/models/*/"))) == 1, "the second start trained again"
    check_stack(root, services, (serve, services["api"]), (train, services["worker"]))
    if "--gpu" in sys.argv:
        gpu = Image(root, "gpu")
        builds = {name for name in gpu.packages() if re.match("faiss|onnxruntime", name)}
        assert builds == {"faiss-gpu", "onnxruntime-gpu"}, builds
        (provider,) = root.glob("gpu/**/libonnxruntime_providers_cuda.so")
        linked = subprocess.check_output(["ldd", provider], env=gpu.env, text=True)
        assert set(re.findall(r"(\S+) => not found", linked)) <= {"libcuda.so.1"}, linked
        check_stack(root, services, (gpu, services["api-gpu"]), (gpu, services["worker-gpu"]))
    print("Every image installed, started, served and stopped.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
