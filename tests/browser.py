"""A page in headless Chromium. `make picture` runs this module, with a page and the PNG to make of it."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def screenshot(page, picture):
    """Returns what the page put on the console, where any request that its policy blocks also shows."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *("chromium", "--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={profile}"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--hide-scrollbars"),
            *("--window-size=1040,600", f"--screenshot={picture}", page.resolve().as_uri()),
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # it does not start as root otherwise
            command.append("--no-sandbox")
        log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stderr
    return re.findall(r":CONSOLE.*", log)


if __name__ == "__main__":
    sys.exit("\n".join(screenshot(*map(Path, sys.argv[1:]))) or 0)
