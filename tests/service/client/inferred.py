"""What mypy must infer for a user of the clients. `mypy` checks this file, and nothing runs it."""

from typing import assert_type

import intently
from intently.schemas.jobs import Job
from intently.schemas.lists import ItemList


def blocking(client: intently.Client) -> None:
    assert_type(client.recommend("u1", k=10), ItemList)
    assert_type(client.wait("job"), Job)
    client.recommend("u1", k="ten")  # type: ignore[arg-type]
    client.recommend("u1", filtre={})  # type: ignore[call-arg]


async def awaiting(client: intently.AsyncClient) -> None:
    assert_type(await client.recommend("u1", k=10), ItemList)
    assert_type(await client.wait("job"), Job)
    await client.recommend("u1", k="ten")  # type: ignore[arg-type]
