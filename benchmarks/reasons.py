"""How much a listed item's score falls without its first reason, and without other steps.

python benchmarks/reasons.py HOME
"""

import argparse
from pathlib import Path

import numpy as np

from intently.domain.log import histories
from intently.engine.asks import Ask
from intently.engine.engine import Engine
from intently.home.layout import Home

USERS = 500


def falls(engine, events):
    """For each listed item, in log-odds: without its reason, the best step, and the mean other."""
    picks = engine.recommend([Ask(events)])[0].picks
    listed, own = [pick.item_id for pick in picks], list({e.item_id for e in events if e.item_id})
    asks = [Ask([e for e in events if e.item_id != item], among=listed) for item in (*own, None)]
    answers = [{p.item_id: p.score for p in answer.picks} for answer in engine.recommend(asks)]
    for pick in picks:
        scores = np.array([answer[pick.item_id] for answer in answers])
        odds = np.log(scores / (1 - scores))
        fall = dict(zip(own, odds[-1] - odds[:-1], strict=True))
        if pick.because:
            best, named = max(fall.values()), fall.pop(pick.because[0])
            yield named, best, np.mean(list(fall.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path)
    home = Home(parser.parse_args().home)
    with home.archive.reading() as view:
        log, engine = view.events(), Engine(home.models.bundle(), view.items())
    some = [events[-30:] for _, events in histories(log) if len({e.item_id for e in events}) > 4]
    named, best, other = np.array([f for own in some[:USERS] for f in falls(engine, own)]).T
    print(f"Mean fall without the first reason {named.mean():.2f}, the step that matters most")
    print(f"{best.mean():.2f}, another step {other.mean():.2f}.")
    print(f"The reason matters more than the mean other step for {(named > other).mean():.0%}.")


if __name__ == "__main__":
    main()
