import pytest

from tests.browser import lab


@pytest.fixture(scope="package")
def browser():
    with lab.chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def shared_notebook(browser, tmp_path_factory):
    with lab.notebook(browser, tmp_path_factory.mktemp("lab")) as opened:
        opened.python("import icswidget as ics\nfrom tests.browser.cells import *")
        yield opened


@pytest.fixture
def notebook(shared_notebook):
    """One server and one kernel serve every test. Each must leave the console free of errors."""
    shared_notebook.page.errors.clear()
    yield shared_notebook
    assert shared_notebook.page.errors == []
