"""Playing a widget's front end from Python. Every reply is checked against the protocol's types.

Tests reach a widget's state and requests through this file alone.
"""

import itertools
import json
import threading
import time

import msgspec

from icswidget.widgets import protocol as shared
from icswidget.widgets.audit import protocol as audit
from icswidget.widgets.concepts import protocol as concepts
from icswidget.widgets.quiz import protocol as quiz
from icswidget.widgets.revel import protocol as revel
from scripts.protocol import reply_type

_STATES = {
    "audit": audit.AuditState,
    "concepts": concepts.ConceptState,
    "quiz": quiz.QuizState,
    "revel": revel.RevelState,
}
_REQUESTS = {"audit": audit.REQUESTS, "concepts": concepts.REQUESTS, "revel": revel.REQUESTS}
_numbers = itertools.count()


def state_of(widget):
    """What the view draws."""
    return widget._state


def rows_of(widget):
    """A concept widget's rows, without what depends on how many edited examples are at hand."""
    return [{**row, "best": len(row["best"]), "measurable": None} for row in state_of(widget)["rows"]]


def status_of(widget):
    """The job, error and notices that the view shows above it."""
    return widget._status


def memory_of(widget):
    """What was chosen in the view."""
    return widget._memory


def remember(widget, memory):
    widget.set_state({"_memory": memory})


def bundle_of(widget):
    """The script and the styles that the view is sent."""
    return widget._esm, widget._css


def page_data(widget, folder):
    """What an exported page holds in place of a kernel."""
    widget.save_html(folder / "page.html")
    text = (folder / "page.html").read_text(encoding="utf-8")
    return json.loads(text.partition('id="icswidget-snapshot">')[2].partition("</script>")[0])


class _Inbox:
    """In the place of a widget's `send`: it keeps the replies, as they would arrive."""

    def __init__(self):
        self.replies = {}
        self.unanswered = set()

    def __call__(self, message):
        assert threading.current_thread() is threading.main_thread()
        self.replies[message["id"]] = json.loads(json.dumps(message, allow_nan=False))
        self.unanswered.discard(message["id"])


def _inbox_of(widget):
    if "send" not in vars(widget):
        widget.send = _Inbox()
    return widget.send


def _poll(widget):
    widget._handle_custom_msg({"id": "poll", "op": "poll"}, [])


def send(widget, op, *, key=None, **args):
    """Returns a function that polls until the request is answered. `key` is that of the state that it is about."""
    inbox = _inbox_of(widget)
    state = state_of(widget)
    name = f"request {next(_numbers)}"
    inbox.unanswered.add(name)
    widget._handle_custom_msg({"id": name, "op": op, "args": args, "key": key or state["key"]}, [])

    def answer():
        for _ in range(30_000):
            if name in inbox.replies:
                reply = inbox.replies.pop(name)
                kinds = shared.by_wire_name([*shared.REQUESTS, *_REQUESTS[state["kind"]]])
                if "value" in reply:
                    assert conforms(reply["value"], reply_type(kinds[op]))
                return reply
            time.sleep(0.002)
            _poll(widget)
        raise TimeoutError(op)

    return answer


def ask(widget, op, **args):
    return send(widget, op, **args)()


def is_busy(widget):
    """Whether some request is still unanswered after a poll."""
    inbox = _inbox_of(widget)
    _poll(widget)
    return bool(inbox.unanswered)


def until_held(widget, trap):
    """Whether the worker reached the trap, rather than running out of jobs first."""
    while not trap.reached.wait(0.002):
        if not is_busy(widget):
            return False
    return True


def conforms(value, kind):
    """It has the type's fields, and no others."""
    return json.loads(json.dumps(msgspec.convert(value, kind))) == value


def follows_the_protocol(widget):
    state = state_of(widget)
    return conforms(state, _STATES[state["kind"]]) and conforms(status_of(widget), shared.Status)


def outdated(widget):
    """What the view would say once it has looked."""
    ask(widget, "check")
    return status_of(widget)["outdated"]


def effect_sentences(widget, concept):
    """All that a concept widget's detail says of the effect of the concept with this name."""
    names = [row["name"] for row in state_of(widget)["rows"]]
    return " ".join(ask(widget, "detail", of=names.index(concept))["value"]["effect"])
