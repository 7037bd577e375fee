"""Tells the user's fixtures, which a case has to see, from those that a plugin gives every test."""

from __future__ import annotations

import inspect
import site
from pathlib import Path
from typing import Any

import pytest

# pytest wraps `setup_module` and its kin in fixtures of its own, which have such names.
_XUNIT = ("_xunit_", "_unittest_")


class UsersFixtures:
    def __init__(self, config: pytest.Config) -> None:
        plugins = [plugin for plugin, _ in config.pluginmanager.list_plugin_distinfo()]
        modules = [getattr(plugin, "__name__", type(plugin).__module__) for plugin in plugins]
        self._plugin_packages = {name.partition(".")[0] for name in modules}
        self._installed = [*site.getsitepackages(), site.getusersitepackages()]
        self._requested = set(config.getini("usefixtures"))
        self._known: dict[pytest.FixtureDef[Any], bool] = {}

    def note_requests(self, item: pytest.Item) -> None:
        """Counts a plugin's fixture as the user's once a `usefixtures` mark asks for it."""
        for mark in item.iter_markers("usefixtures"):
            self._requested.update(mark.args)

    def __contains__(self, fixture: pytest.FixtureDef[Any]) -> bool:
        if fixture.argname in self._requested or fixture.argname.startswith(_XUNIT):
            return True
        if fixture not in self._known:
            self._known[fixture] = not self._is_of_an_installed_plugin(fixture)
        return self._known[fixture]

    def _is_of_an_installed_plugin(self, fixture: pytest.FixtureDef[Any]) -> bool:
        """pytest counts as one. A plugin that is installed as editable is the user's own code."""
        module = inspect.getmodule(fixture.func)
        package = module.__name__.partition(".")[0] if module else ""
        if package == "_pytest":
            return True
        file = Path(getattr(module, "__file__", None) or "")
        return package in self._plugin_packages and any(map(file.is_relative_to, self._installed))
