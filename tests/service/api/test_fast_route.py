"""Ordinary routes run their dependencies, and fast routes refuse those that they would skip."""

import asyncio
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI, Header

from intently.api import problems
from intently.api.calls import new_router
from intently.api.fast_route import fast_router
from intently.schemas.fields import Id


async def greeting() -> str:
    return "hello"


async def with_dependency(word: Annotated[str, Depends(greeting)]) -> str:
    return word


async def with_header(accept: Annotated[str, Header()]) -> str:
    return accept


async def with_id(item_id: Id) -> str:
    return item_id


def get(router, path):
    app = FastAPI(routes=router.routes)
    problems.add_handlers(app)

    async def request():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.get(path)

    return asyncio.run(request())


def test_an_ordinary_route_runs_its_dependency():
    router = new_router()
    router.get("/")(with_dependency)
    assert get(router, "/").json() == "hello"


@pytest.mark.parametrize(
    ("endpoint", "dependencies", "words"),
    [
        (with_dependency, [], "dependency .*greeting"),
        (with_id, [Depends(greeting)], "dependency .*greeting"),
        (with_header, [], "parameter `accept`"),
    ],
)
def test_a_fast_route_refuses_what_it_would_skip(endpoint, dependencies, words):
    with pytest.raises(TypeError, match=words):
        fast_router().get("/{item_id}", dependencies=dependencies)(endpoint)


@pytest.mark.parametrize("make_router", [new_router, fast_router])
def test_both_kinds_of_route_name_an_invalid_id_alike(make_router):
    router = make_router()
    router.get("/{item_id}")(with_id)
    assert get(router, "/" + "x" * 300).json()["errors"][0]["field"] == "item_id"
