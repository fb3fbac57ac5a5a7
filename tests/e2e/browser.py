"""Headless Chromium, driven by the DevTools protocol over a pipe."""
import itertools
import json
import select
import subprocess

TIMEOUT = 120
# The protocol's pipe is descriptors 3 and 4. The sandbox can't start as root.
LAUNCH = ('exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking '
          '--disable-component-update --no-first-run --host-resolver-rules="MAP * ~NOTFOUND" '
          '--hide-scrollbars --remote-debugging-pipe --user-data-dir="$0" about:blank '
          '3<&0 4>&1 </dev/null >/dev/null 2>&1')


class Browser:
    def __init__(self, profile):
        self._process = subprocess.Popen(["sh", "-c", LAUNCH, profile], bufsize=0,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = itertools.count(1)
        self._unread = b""
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Log", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        """Chromium ends when its pipe does."""
        self._process.stdin.close()
        self._process.wait(TIMEOUT)
        self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], TIMEOUT)[0], "Chromium is silent"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has ended"
            self._unread += piece
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            pass
        assert "result" in message, message
        return message["result"]

    def of_method(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, width=1280, scheme="light", media="screen"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", media=media,
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.of_method("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="node.textContent"):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")

    @property
    def complaints(self):
        return self.of_method("Log.entryAdded", "Runtime.consoleAPICalled",
                              "Runtime.exceptionThrown", "Page.javascriptDialogOpening")

    @property
    def requests(self):
        return [each["request"]["url"] for each in self.of_method("Network.requestWillBeSent")]
