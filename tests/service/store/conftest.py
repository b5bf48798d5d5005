def pytest_generate_tests(metafunc):
    """Tests run on one server and on a cluster; property tests on the one that --cluster says."""
    if "redis_url" in metafunc.fixturenames and not hasattr(metafunc.function, "hypothesis"):
        metafunc.parametrize("redis_url", [False, True], ids=["server", "cluster"], indirect=True)
