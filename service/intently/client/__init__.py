"""The Python client. `routes` says what to send, and `clients` sends it, blocking or not."""

from intently.client.clients import AsyncClient, Client
from intently.client.errors import ApiError, JobError, UnreachableError
from intently.errors import IntentlyError

__all__ = ["ApiError", "AsyncClient", "Client", "IntentlyError", "JobError", "UnreachableError"]
