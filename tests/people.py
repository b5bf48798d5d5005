"""Posting for a few users and visitors, and their histories spelt as strings of item ids."""

from msgspec.structs import replace

from intently.domain.log import histories
from tests.support import with_store

HEADER = "user_id,anonymous_id,item_id,timestamp,type\n"


def post(url, home, *events):
    """`v` and `w` are visitors, so their events are sent under an anonymous id."""
    sent = [(user, replace(e, anonymous_id=user) if user in "vw" else e) for user, e in events]
    return with_store(url, lambda store: store.post(sent), home)


def erase(url, home, user_id):
    with_store(url, lambda store: store.erasures.erase(user_id), home)


def in_redis(url, users="uvwx"):
    return spelled(with_store(url, lambda store: store.histories.of(users)).items())


def in_archive(home):
    with home.archive.reading() as view:
        return spelled(histories(view.events()))


def spelled(users):
    return {user: "".join(event.item_id for event in own) for user, own in users if own}
