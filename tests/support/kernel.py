"""A real IPython kernel, and what a front end would get from it."""

import ast
import re
from dataclasses import dataclass, field

from jupyter_client.manager import start_new_kernel
from support.helpers import unpack

WIDGET = "application/vnd.jupyter.widget-view+json"
TIMEOUT = 180


@dataclass
class Result:
    status: str = ""
    value: str | None = None
    text: str = ""
    errors: list = field(default_factory=list)
    widgets: list = field(default_factory=list)
    """The state of each widget that was displayed."""
    fallbacks: list = field(default_factory=list)
    """The MIME bundle that stands in for each widget."""
    updates: list = field(default_factory=list)
    """The text of each other display, and of each update to one."""

    @property
    def programs(self):
        [widget] = self.widgets
        return unpack(widget["_document"])["programs"]

    @property
    def run(self):
        [widget] = self.widgets
        return unpack(widget["_document"])["run"]

    @property
    def calls(self):
        return [p["name"] + p["signature"].partition(" →")[0] for p in self.programs]


def state_in(message):
    data = message["content"]["data"]
    names = [path[0] for path in data.get("buffer_paths", [])]
    return data["state"] | dict(zip(names, map(bytes, message["buffers"]), strict=True))


class Kernel:
    def __init__(self, **options):
        self.manager, self.client = start_new_kernel(startup_timeout=TIMEOUT, **options)
        self._states = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def run(self, code, on_update=None, cell=None, deleted=None):
        result = Result()

        def hear(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "comm_open":
                self._states[content["comm_id"]] = state_in(message)
            elif WIDGET in content.get("data", {}):
                result.widgets.append(self._states[content["data"][WIDGET]["model_id"]])
            elif "hloviz-twin" in content.get("data", {}).get("text/html", ""):
                result.fallbacks.append(content["data"])
            elif kind == "comm_msg" and "state" in content["data"]:
                self._states.get(content["comm_id"], {}).update(state_in(message))
            elif kind == "execute_result":
                result.value = content["data"]["text/plain"]
            elif kind in ("display_data", "update_display_data"):
                result.updates.append(content["data"].get("text/plain", ""))
                if on_update:
                    on_update(result.updates[-1])
            elif kind == "stream":
                result.text += content["text"]
            elif kind == "error":
                result.errors.append(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"])))

        self.client.session.metadata = {"cellId": cell} if cell else {}
        self.client.session.metadata |= {"deletedCells": deleted} if deleted else {}
        reply = self.client.execute_interactive(
            code, output_hook=hear, timeout=TIMEOUT, stop_on_error=False
        )
        result.status = reply["content"]["status"]
        return result

    def ok(self, code, cell=None):
        result = self.run(code, cell=cell)
        assert result.status == "ok", result.errors or result.text
        return result

    def value(self, expression):
        return ast.literal_eval(self.ok(expression).value)
