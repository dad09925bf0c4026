"""Finds and starts a browser. Run as a script, it installs the one named, or Chromium."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys

from playwright.sync_api import Browser, Playwright

# The headless shell is first: it has no browser UI, which the others draw even when headless.
_PROGRAMS = {
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
# There is no GPU, and a process that stands in for one only adds work.
_CHROMIUM_FLAGS = ["--disable-gpu", "--in-process-gpu"]
# Firefox has no permission for the clipboard that a test could grant.
_FIREFOX_PREFERENCES: dict[str, str | float | bool] = {"dom.events.testing.asyncClipboard": True}


def find(name: str) -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS[name])), None)


def launch(playwright: Playwright, name: str = "chromium") -> Browser:
    """Starts the browser on the PATH, or Playwright's own if there is none."""
    path = find(name)
    if name == "chromium":
        return playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)
    # This channel drives an ordinary Firefox, where the default needs Playwright's patched one.
    return playwright.firefox.launch(
        channel="moz-firefox" if path else None,
        executable_path=path,
        firefox_user_prefs=_FIREFOX_PREFERENCES,
    )


def install(name: str = "chromium") -> None:
    if find(name):
        return
    if os.path.exists("/etc/debian_version") and os.geteuid() == 0 and not _is_ubuntu():
        packages = [_PROGRAMS[name][0], "fonts-liberation"]
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", *packages], check=True)
    else:
        subprocess.run([sys.executable, "-m", "playwright", "install", name], check=True)


def _is_ubuntu() -> bool:
    """Ubuntu has these browsers only as snaps."""
    return platform.freedesktop_os_release().get("ID") == "ubuntu"


if __name__ == "__main__":
    install(*sys.argv[1:])
