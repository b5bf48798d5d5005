import os
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings

from intently.bundle.bundle import Bundle
from intently.config.event_types import EventTypes
from intently.domain.events import use_event_types
from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from intently.util.disk import locked
from intently_training.data.shop import generate_shop
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.clusters import redis_cluster
from tests.support import (
    forget_settings,
    free_port,
    intently,
    items_of,
    redis_server,
    serving,
    walk_items,
    walks,
    working,
    written,
)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
for name in [name for name in os.environ if name.startswith("INTENTLY_")]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="use a three-master Redis Cluster")


@pytest.fixture(autouse=True)
def usual_event_types():
    """Reading a home puts its event types in force, which must not reach the next test."""
    yield
    use_event_types(EventTypes())


@pytest.fixture
def set_event_types(monkeypatch):
    """Sets INTENTLY_EVENT_TYPES, or with None unsets it, as if this process started anew."""

    def set_variable(value):
        monkeypatch.setenv("INTENTLY_EVENT_TYPES", value or "")
        if value is None:
            monkeypatch.delenv("INTENTLY_EVENT_TYPES")
        forget_settings()

    yield set_variable
    set_variable(None)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Fills a named folder, unless another process of this run has."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def made(name, make):
        with locked(base / f"{name}.lock"):
            if not (base / name).exists():
                make(base / name)
        return base / name

    return made


@pytest.fixture(scope="session")
def training_run(once):
    def make(folder):
        folder.mkdir()
        events, items = written(folder, walks()), written(folder, walk_items(), "items.csv")
        result = intently("train", events, "--items", items, "--home", folder / "home")
        assert result.returncode == 0, result.stderr
        written(folder, result.stdout, "said")

    folder = once("trained", make)
    return Home(folder / "home"), (folder / "said").read_text()


@pytest.fixture(scope="session")
def bundle(training_run):
    return training_run[0].models.bundle()


@pytest.fixture(scope="session")
def copy_home(training_run, tmp_path_factory):
    return lambda: Home(
        shutil.copytree(training_run[0].path, tmp_path_factory.mktemp("copy") / "home")
    )


@pytest.fixture
def home(copy_home):
    """A trained home of this test's own."""
    return copy_home()


@pytest.fixture
def empty_home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="session")
def serve(request, tmp_path_factory):
    """`serving`, with a private Redis; or under --cluster, with a cluster and a worker."""

    @contextmanager
    def on_a_cluster(home, *options, **variables):
        with (
            redis_cluster(tmp_path_factory.mktemp("cluster")) as cluster,
            working(home, cluster.url, **variables) as worker,
            serving(home, "--redis", cluster.url, *options, **variables) as server,
        ):
            server.worker = worker
            yield server

    return on_a_cluster if request.config.getoption("--cluster") else serving


@pytest.fixture(scope="session")
def server(serve, copy_home):
    """Two processes, shared by tests that each use users of their own."""
    with serve(copy_home(), "--workers", 2) as server:
        yield server


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    events, items = generate_shop(visitors=500)
    written(folder, events)
    written(folder, items, "items.csv")
    return folder


@pytest.fixture(scope="session")
def shop(shop_folder, tmp_path_factory):
    """The log and the catalogue."""
    folder = tmp_path_factory.mktemp("read")
    log = read_events(shop_folder / "events.csv", Layout(context=["country"])).rows
    return log, items_of(folder, (shop_folder / "items.csv").read_text())


@pytest.fixture(scope="session")
def shop_bundle(shop, once):
    """With a ranker, which the walks are too few for."""
    choices = Choices.of(overrides={"fit.epochs": 5, "ranker.must_help": False})
    return Bundle.read(once("shop", lambda folder: train(*shop, choices).write(folder)))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster_url(cluster):
    for node in cluster.nodes():
        node.flushall()
        node.config_set("maxmemory", 0)
    return cluster.url


@pytest.fixture
def redis_url(tmp_path, request):
    """An empty Redis: one server, or a cluster if the test or --cluster says so."""
    if getattr(request, "param", request.config.getoption("--cluster")):
        yield request.getfixturevalue("cluster_url")
    else:
        with redis_server(tmp_path, port := free_port()):
            yield f"redis://127.0.0.1:{port}"
