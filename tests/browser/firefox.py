"""An ordinary Firefox, driven by Mozilla's Marionette. Playwright drives only its own build of Firefox."""

import shutil
import time
from contextlib import contextmanager, suppress

from tests.browser import lab


def soon(look, what):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + lab.PATIENCE / 1000
    while not (found := look()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.1)
    return found


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def script(self, code, *arguments):
        return self.driver.execute_script(code, arguments, sandbox=None)

    def all(self, selector, text=""):
        find = "return [...document.querySelectorAll(arguments[0])].filter((x) => x.textContent.includes(arguments[1]))"
        return self.script(find, selector, text)

    def one(self, selector, text=""):
        from marionette_driver.errors import StaleElementException

        def look():
            with suppress(StaleElementException):  # it was drawn again meanwhile
                return self.all(selector, text)

        return soon(look, f"{selector} with {text!r}")[0]

    def click(self, selector, text=""):
        self.script("arguments[0].scrollIntoView({block: 'center'})", element := self.one(selector, text))
        element.click()

    def download(self, selector, text):
        before = set(self.downloads.iterdir())
        self.click(selector, text)

        def finished():
            new = set(self.downloads.iterdir()) - before
            return len(new) == 1 and (file := new.pop()).suffix != ".part" and file.stat().st_size and file

        return soon(finished, "a download")


@contextmanager
def firefox(folder):
    from marionette_driver.marionette import Marionette

    binary = shutil.which("firefox-esr") or shutil.which("firefox")
    assert binary, "These tests need Firefox on the PATH. Debian's package is firefox-esr."
    (downloads := folder / "downloads").mkdir()
    preferences = {
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "browser.download.viewableInternally.enabledTypes": "",
    }
    options = {"port": lab.free_port(), "gecko_log": str(folder / "firefox.log"), "workspace": str(folder)}
    driver = Marionette(bin=binary, headless=True, prefs=preferences, **options)
    try:
        driver.start_session()
        driver.set_window_rect(width=1300, height=1500)
        yield Firefox(driver, downloads)
    finally:
        driver.cleanup()
