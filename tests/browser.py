"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import HANG_SECONDS, SkippedError

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # containers have none to offer, and the pages are our own
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
COMPLAINTS = {"Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"}
Json = dict[str, Any]


class Page:
    """One tab of 1280x800. Anything on its console, and any request, fails the test."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.commands, self.replies = process.stdin, process.stdout
        self.unread = b""
        self.sent = 0
        self.loaded = False
        self.address = "about:blank"
        self.session: Json = {}
        target = self.call("Target.createTarget", url=self.address)
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        size = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def receive(self) -> Json:
        while b"\0" not in self.unread:
            assert select.select([self.replies], [], [], HANG_SECONDS)[0], "Chromium hangs"
            more = os.read(self.replies.fileno(), 1 << 20)
            assert more, "Chromium has quit"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message: Json = json.loads(text)
        event = message.get("method")
        assert event not in COMPLAINTS and "error" not in message, message
        if event == "Network.requestWillBeSent":
            assert message["params"]["request"]["url"] == self.address, message
        self.loaded |= event == "Page.loadEventFired"
        return message

    def call(self, method: str, **params: object) -> Json:
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.commands.write(json.dumps(command).encode() + b"\0")
        self.commands.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        return dict(reply["result"])

    def open(self, path: Path) -> None:
        self.address, self.loaded = path.as_uri(), False
        self.call("Page.navigate", url=self.address)
        while not self.loaded:
            self.receive()

    def ask(self, expression: str) -> str:
        reply = self.call("Runtime.evaluate", expression=f"String({expression})")
        assert "exceptionDetails" not in reply, f"{expression}: {reply['result']}"
        return str(reply["result"]["value"])

    def text(self, selector: str) -> str:
        return self.ask(f"document.querySelector({json.dumps(selector)}).textContent")

    def count(self, selector: str) -> int:
        return int(self.ask(f"document.querySelectorAll({json.dumps(selector)}).length"))

    def click(self, selector: str, holding: str = "", drag: int = 0) -> None:
        """With the mouse, in the middle of the first match that holds the text."""
        middle = self.ask(f"""(() => {{
            const found = [...document.querySelectorAll({json.dumps(selector)})]
                .find((element) => element.textContent.includes({json.dumps(holding)}));
            found.scrollIntoView({{ block: "nearest" }});
            const box = found.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")
        x, y = map(float, middle.split(","))
        for kind, at in (("Pressed", x), ("Moved", x + drag), ("Released", x + drag)):
            mouse = {"x": at, "y": y, "button": "left", "clickCount": 1}
            self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", **mouse)

    def press(self, key: str) -> None:
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def new_page() -> Iterator[Page]:
    chromium = shutil.which("chromium")
    if not chromium:
        raise SkippedError("needs chromium")
    # Chromium reads its commands from descriptor 3, and answers on 4.
    launch = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *FLAGS]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            [*launch, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process,
    ):
        try:
            yield Page(process)
        finally:
            process.terminate()
