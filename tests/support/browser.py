"""A browser page that is restricted to loopback, a static file server, and a local copy of Pyodide."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kmeans_viz.playground.runtime import PYODIDE_VERSION

EXTERNAL_URL = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
CACHE_DIRECTORY = Path(__file__).parents[2] / ".pytest_cache"


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Condition was not met within timeout={timeout} s."
        time.sleep(0.05)
    return result


@contextmanager
def open_loopback_page(browser, width, height, **options):
    """Yield a page that blocks requests to other hosts and lists them in `strayed`. `errors` lists script errors."""
    with browser.new_context(viewport={"width": width, "height": height}, has_touch=True, **options) as context:
        page = context.new_page()
        page.strayed, page.errors = [], []
        context.route(EXTERNAL_URL, lambda route: (page.strayed.append(route.request.url), route.abort()))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page


class _StaticFileHandler(SimpleHTTPRequestHandler):
    extensions_map = {".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")  # as the public distribution does
        super().end_headers()

    def log_request(self, *_):
        self.server.requests.append((self.command, self.path))

    def log_message(self, *_):
        pass


@contextmanager
def serve_directory(directory):
    """Yield a server for the files in `directory`. It has an `address`, and lists its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_StaticFileHandler, directory=directory)) as server:
        server.address, server.requests = f"http://127.0.0.1:{server.server_port}/", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def fetch_pyodide():
    """Return a directory with the pinned Pyodide from npm and its numpy wheel, in the distribution's layout.

    They are downloaded once, into pytest's cache.
    """
    directory = CACHE_DIRECTORY / f"pyodide-{PYODIDE_VERSION}"
    if directory.is_dir():
        return directory
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
        run = partial(subprocess.run, cwd=temporary_directory, check=True, stdout=subprocess.DEVNULL)
        run([shutil.which("npm"), "pack", "--silent", f"pyodide@{PYODIDE_VERSION}"])
        run(["tar", "xf", f"pyodide-{PYODIDE_VERSION}.tgz"])
        package = Path(temporary_directory) / "package"
        lock = json.loads((package / "pyodide-lock.json").read_text())
        info = lock["info"]
        target = ["--platform", f"pyemscripten_{info['abi_version']}_wasm32", "--python-version", info["python"]]
        run([sys.executable, "-m", "pip", "download", "-q", "numpy", "--only-binary", ":all:", *target, "-d", package])
        (wheel,) = package.glob("numpy-*.whl")
        lock["packages"]["numpy"] |= {"file_name": wheel.name, "sha256": sha256(wheel.read_bytes()).hexdigest()}
        (package / "pyodide-lock.json").write_text(json.dumps(lock))
        if not directory.exists():  # another worker may have created it
            package.rename(directory)
    return directory
