"""A session that can follow the changes that fixtures make to pytest's process."""

from __future__ import annotations

from parity.commands.session import Session


class RenewableSession(Session):
    def end_workers(self) -> None:
        """Ends the processes in which ports run. The next case starts new ones."""
        if self._built:
            self._built.close()
            self._built = None
        while self._workers:
            self._workers.popitem()[1].close()
