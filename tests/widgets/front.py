"""Playing a widget's front end from Python. Every reply is checked against the protocol's types."""

import itertools
import json
import threading
import time

import msgspec

from icswidget.widgets import protocol
from scripts.protocol import reply_type

_numbers = itertools.count()


def send(widget, op, **args):
    """Returns a function that polls until the request is answered."""
    if "send" not in vars(widget):
        replies = widget.replies = {}

        def receive(message):
            assert threading.current_thread() is threading.main_thread()
            replies[message["id"]] = json.loads(json.dumps(message, allow_nan=False))

        widget.send = receive
    name = f"request {next(_numbers)}"
    widget._handle_custom_msg({"id": name, "op": op, "args": args, "key": widget._state["key"]}, [])

    def answer():
        for _ in range(30_000):
            if name in widget.replies:
                reply = widget.replies.pop(name)
                kinds = {kind.__name__.lower(): kind for kind in (*protocol.REQUESTS, *widget._requests)}
                if "value" in reply:
                    assert conforms(reply["value"], reply_type(kinds[op]))
                return reply
            time.sleep(0.002)
            widget._handle_custom_msg({"id": "poll", "op": "poll"}, [])
        raise TimeoutError(op)

    return answer


def ask(widget, op, **args):
    return send(widget, op, **args)()


def until_held(widget, trap):
    """Whether the worker reached the trap, rather than running out of jobs first."""
    while not trap.reached.wait(0.002):
        if widget._worker.idle:
            return False
    return True


def conforms(value, kind):
    """It has the type's fields, and no others."""
    return json.loads(json.dumps(msgspec.convert(value, kind))) == value


def outdated(widget):
    """What the view would say once it has looked."""
    ask(widget, "check")
    return widget._status["outdated"]
