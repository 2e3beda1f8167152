"""A WebDriver BiDi client for the system's Firefox, which Playwright cannot control."""

import itertools
import json
import re
import subprocess
import time
from contextlib import closing, contextmanager

OFFLINE_PREFERENCES = 'user_pref("network.manage-offline-status", false); user_pref("network.dns.disabled", true);'


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self.errors = socket, itertools.count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv()))["type"] == "event":
            self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def set_viewport(self, width, height):
        self._call("browsingContext.setViewport", context=self._context, viewport={"width": width, "height": height})

    def open(self, path, width, height):
        self.set_viewport(width, height)
        self._call("browsingContext.navigate", context=self._context, url=path.as_uri(), wait="complete")

    def evaluate(self, expression):
        code = f"JSON.stringify(({expression}) ?? null)"
        reply = self._call("script.evaluate", expression=code, target={"context": self._context}, awaitPromise=False)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_until(self, expression, timeout=20):
        deadline = time.monotonic() + timeout
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, f"{expression} was not true within timeout={timeout} s."
            time.sleep(0.05)

    def press(self, key):
        self._perform_actions("key", {"type": "keyDown", "value": key}, {"type": "keyUp", "value": key})

    def click(self, x, y):
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform_actions("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}, *presses)

    def _perform_actions(self, device, *actions):
        source = {"type": device, "id": device, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])


@contextmanager
def open_firefox_tab(executable, profile):
    from websocket import create_connection

    (profile / "user.js").write_text(OFFLINE_PREFERENCES)
    command = [executable, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(match[0] for line in process.stderr if (match := re.search(r"ws://\S+", line)))
            with closing(create_connection(f"{address}/session", timeout=60, suppress_origin=True)) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
