"""The state of an `Admin`, apart from it so that the functions that are its methods can name it."""

from wakeline.client.jobs.handle import Client


class AdminBase:
    def __init__(self, app: Client) -> None:
        self.app = app
        self._connection = app.connection
        self.rpc = self._connection.rpc
