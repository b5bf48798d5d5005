"""The bodies that summarise a server's catalogue and users."""

from pydantic import BaseModel


class Catalogue(BaseModel, use_attribute_docstrings=True):
    available: int
    """How many items can be recommended."""
    fields: dict[str, int]
    """How many items have each field, the commonest first."""


class User(BaseModel, use_attribute_docstrings=True):
    user_id: str
    events: int
    """How many events the user's stored history has."""


class Users(BaseModel):
    users: list[User]
