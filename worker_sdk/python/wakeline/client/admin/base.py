"""The state of an `Admin`, apart from it so that the functions that are its methods can name it."""

from __future__ import annotations

from wakeline.client.jobs.handle import Client
from wakeline.transport.rpc import Method, Request, Response, Rpc


class AdminBase:
    def __init__(self, app: Client) -> None:
        self.app = app

    def _act(self, method: Method[Request, Response], request: Request) -> Rpc[Response]:
        return self.app.connection.rpc(method, request, action=True)
