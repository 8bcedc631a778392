"""Pass each event to the listeners that want it, and drop a listener that fails."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from torchclinic.examination.finding import Findings
from torchclinic.examination.observe.listener import Listener, Skipped

Handler = tuple[Listener, Callable[..., None]]
_NOT_EVENTS = ("title", "use", "start")
_EVENTS = [
    name
    for name, member in vars(Listener).items()
    if callable(member) and not name.startswith("_") and name not in _NOT_EVENTS
]
_FOR_EVERYONE = (
    "reset_look",
    "crashed",
    "surveyed",
    "checkpoint_given",
    "experiment",
    "replay_ready",
    "run_ended",
)


class Dispatcher:
    """An event is the name of a method of `Listener`, or a pair such as ("after", function)."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.listeners: list[Listener] = []
        self._index()

    def add(self, listener: Listener) -> None:
        self.listeners.append(listener)
        self._enrol(listener)

    def drop(self, listener: Listener, error: Exception) -> None:
        """Drop a listener, and all those that read its records."""
        dropped = {listener}
        if listener.only_for_figures:
            self.findings.skip(f"the facts for a figure: our check met {type(error).__name__}.")
            listener.reset_look()
            listener.start()
        else:
            self.findings.record_failure(listener.title(), error)
            for other in self.listeners:  # A tracker always comes before its users.
                if not dropped.isdisjoint(other.trackers):
                    dropped.add(other)
        self.listeners = [other for other in self.listeners if other not in dropped]
        self._index()

    def subscriptions(self) -> dict[str, list[Listener]]:
        """Return the listeners for each function that `@before` or `@after` has named."""
        functions = defaultdict[str, list[Listener]](list)
        for event, handlers in self._handlers[True].items():
            if isinstance(event, tuple):
                functions[event[1]] += [listener for listener, _ in handlers]
        return functions

    def handlers(self, event: Hashable, closely: bool) -> list[Handler]:
        return self._handlers[closely].get(event, [])

    def call_handlers(self, event: str, name: str) -> list[Handler]:
        """Return the handlers that want to know of the tensor operation with this name."""
        if (event, name) not in self._by_call_name:
            self._by_call_name[event, name] = [
                (listener, method)
                for listener, method in self.handlers(event, closely=True)
                if listener.call_names is None or name in listener.call_names
            ]
        return self._by_call_name[event, name]

    def deliver(self, handlers: list[Handler], *arguments: Any) -> None:
        everyone = self.listeners
        for listener, method in handlers:
            if self.listeners is not everyone and listener not in self.listeners:
                continue
            try:
                method(*arguments)
            except Skipped as reason:
                self.findings.skip(f"{listener.title()}: {reason}")
            except Exception as error:
                self.drop(listener, error)

    def _index(self) -> None:
        # The first key is whether a close look is going on.
        self._handlers: dict[bool, dict[Hashable, list[Handler]]] = {True: {}, False: {}}
        self._by_call_name: dict[tuple[str, str], list[Handler]] = {}
        for listener in self.listeners:
            self._enrol(listener)

    def _enrol(self, listener: Listener) -> None:
        kind = type(listener)
        methods: list[tuple[Hashable, str]] = [
            (name, name) for name in _EVENTS if getattr(kind, name) is not getattr(Listener, name)
        ]
        for name in dir(kind):
            methods += [
                (event, name) for event in getattr(getattr(kind, name), "subscriptions", ())
            ]
        for event, name in methods:
            always = listener.between_looks or event in _FOR_EVERYONE
            for closely in (True, False) if always else (True,):
                handler = listener, getattr(listener, name)
                self._handlers[closely].setdefault(event, []).append(handler)
        self._by_call_name.clear()
