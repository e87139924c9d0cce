"""A page in headless Chromium. `make picture` runs this module, with a page and the PNG to make of it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path


@contextmanager
def chromium():
    """The command, with a profile of its own. It can reach nothing but loopback."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        yield [
            *("chromium", "--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={profile}"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"),
            *("--hide-scrollbars", "--window-size=1040,600"),
            *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
        ]


def screenshot(page, picture):
    """Returns what the page put on the console, where any request that its policy blocks also shows."""
    with chromium() as command:
        command += ["--enable-logging=stderr", f"--screenshot={picture}", page.resolve().as_uri()]
        log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stderr
    return re.findall(r":CONSOLE.*", log)


@contextmanager
def opened(url):
    """Gives a function that evaluates JavaScript in the open page, or gives None while that loads."""
    with chromium() as command:
        # The DevTools protocol is spoken on descriptors 3 and 4, in messages that end with a null byte.
        piped = ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1', "sh", *command]
        with subprocess.Popen(piped, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            letters, ids = iter(lambda: browser.stdout.read(1), b""), count(1)

            def ask(method, session=None, **params):
                message = {"id": (id := next(ids)), "method": method, "params": params}
                browser.stdin.write(
                    json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0"
                )
                browser.stdin.flush()
                while (reply := json.loads(b"".join(takewhile(b"\0".__ne__, letters)))).get("id") != id:
                    pass
                return reply.get("result", {})

            try:
                session = ask("Target.attachToTarget", flatten=True, **ask("Target.createTarget", url=url))[
                    "sessionId"
                ]
                yield (
                    lambda code: (
                        ask("Runtime.evaluate", session, expression=code).get("result", {}).get("value")
                    )
                )
            finally:
                ask("Browser.close")


if __name__ == "__main__":
    sys.exit("\n".join(screenshot(*map(Path, sys.argv[1:]))) or 0)
