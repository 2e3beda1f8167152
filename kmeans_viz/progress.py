"""A progress bar that appears only after a delay."""

import sys
import time
from collections.abc import Iterable, Iterator

lazy from tqdm import tqdm

PROGRESS_DELAY_SECONDS = 2.0


def track_progress[Item](items: Iterable[Item], label: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, showing a progress bar once `PROGRESS_DELAY_SECONDS` have passed."""
    remaining = iter(items)
    deadline = time.monotonic() + PROGRESS_DELAY_SECONDS
    for count, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline and sys.platform != "emscripten":  # a web page has no tqdm
            # A notebook gives stderr a red background, which remains after the bar is cleared.
            stream = sys.stdout if type(sys.stderr).__module__.startswith("ipykernel") else sys.stderr
            yield from tqdm(remaining, label, total, leave=False, file=stream, unit=f" {unit}", initial=count)
            return
