import asyncio

import pytest

from intently.api.batching import Batcher


def run(scenario, **options):
    batches = []

    async def double(numbers):
        batches.append(list(numbers))
        await asyncio.sleep(0)
        return [2 / number for number in numbers]

    async def main():
        return await scenario(Batcher(double, most=3, **options))

    return asyncio.run(main()), batches


def test_concurrent_calls_share_a_batch_and_each_gets_its_own_answer():
    answers, batches = run(lambda call: asyncio.gather(*map(call, [1, 2, 4, 8])))
    assert answers == [2, 1, 0.5, 0.25]
    assert batches == [[1, 2, 4], [8]]


def test_costly_calls_fill_a_batch_sooner():
    _, batches = run(lambda call: asyncio.gather(*map(call, [1, 2, 4, 8])), cost=int)
    assert batches == [[1, 2], [4], [8]]


def test_a_lone_call_waits_for_no_timer():
    async def scenario(call):
        answer = call(1)
        for _ in range(2):
            await asyncio.sleep(0)
        return answer.result()

    assert run(scenario)[0] == 2


def test_a_failed_or_abandoned_call_does_not_harm_later_ones():
    async def scenario(call):
        with pytest.raises(ZeroDivisionError):
            await call(0)
        call(1).cancel()
        return await call(2)

    assert run(scenario)[0] == 1
