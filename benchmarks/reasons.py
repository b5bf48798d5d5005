"""How much a listed item's score falls without its first reason, and without other steps.

python benchmarks/reasons.py HOME
"""

import argparse
from pathlib import Path

import numpy as np

from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.home.layout import Home
from intently.schemas.lists import ListOptions

USERS = 500


def falls(engine, events):
    """For each listed item, in log-odds: without its reason, the best step, and the mean other."""
    options, seen = ListOptions(), list({event.item_id for event in events if event.item_id})
    items = engine.recommend([Request(options, events)])[0].items
    listed = [item.item_id for item in items]
    requests = [
        Request(options, [e for e in events if e.item_id != dropped], "rerank", item_ids=listed)
        for dropped in (*seen, None)
    ]
    results = [{i.item_id: i.score for i in result.items} for result in engine.recommend(requests)]
    for item in items:
        scores = np.array([result[item.item_id] for result in results])
        odds = np.log(scores / (1 - scores))
        fall = dict(zip(seen, odds[-1] - odds[:-1], strict=True))
        if item.because:
            best, named = max(fall.values()), fall.pop(item.because[0])
            yield named, best, np.mean(list(fall.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    home = Home(parser.parse_args().home)
    with home.archive.reading() as view:
        log, engine = view.events(), Engine(home.models.bundle(), view.items())
    users = [events[-30:] for _, events in histories(log) if len({e.item_id for e in events}) > 4]
    named, best, other = np.array([f for events in users[:USERS] for f in falls(engine, events)]).T
    print(f"Mean fall without the first reason {named.mean():.2f}, the step that matters most")
    print(f"{best.mean():.2f}, another step {other.mean():.2f}.")
    print(f"The reason matters more than the mean other step for {(named > other).mean():.0%}.")


if __name__ == "__main__":
    main()
