"""A real JupyterLab on loopback, for the tests and for the benchmark of a drag."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.browser import wait_until

DIRECTORY_VARIABLES = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
EVALUATE = """async (expression) => {
  const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
  const request = { code: "", silent: true, user_expressions: { value: expression } };
  return (await kernel.requestExecute(request).done).content.user_expressions.value;
}"""


class Lab:
    def __init__(self, home, url, token):
        self.home, self._url, self._token = home, url, token

    def write(self, name, cells):
        import nbformat  # absent where only the Python side is tested

        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source) for source in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.home / f"{name}.ipynb")

    def open(self, page, name):
        page.goto(f"{self._url}lab/workspaces/{name}/tree/{name}.ipynb?token={self._token}")
        wait_for_kernel(page)

    def run(self, page, name, cells):
        """Open a new notebook and run its cells, each of which must end with one of our widgets."""
        self.write(name, cells)
        self.open(page, name)
        execute_command(page, "notebook:run-all-cells")
        page.locator(".kv-sheet").nth(len(cells) - 1).wait_for(state="attached", timeout=90_000)


@contextmanager
def serve_lab():
    token = secrets.token_hex()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"),
        f"--port={20_000 + secrets.randbelow(10_000)}",
        f"--IdentityProvider.token={token}",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        settings = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')  # or it asks, over us
        with (home / "log").open("w") as log:
            server = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=home,
                env=os.environ | {name: str(home / name) for name in DIRECTORY_VARIABLES},
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: "is running at" in (home / "log").read_text(), 90)
            info = wait_until(lambda: "".join(file.read_text() for file in home.glob("*/jpserver-*.json")))
            yield Lab(home, json.loads(info)["url"], token)
        finally:
            server.terminate()
            server.wait(30)


def wait_for_kernel(page):
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
        timeout=90_000,
    )


def execute_command(page, name, **arguments):
    page.evaluate("async ([name, args]) => { await jupyterapp.commands.execute(name, args); }", [name, arguments])


def evaluate_in_kernel(page, expression):
    """The value of a Python expression, which must be one that JSON can hold."""
    reply = page.evaluate(EVALUATE, f"__import__('json').dumps({expression}).encode().hex()")
    assert reply["status"] == "ok", reply
    return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))
