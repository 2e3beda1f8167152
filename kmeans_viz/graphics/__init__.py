"""Backend-independent graphics: display lists, themes, pages and timelines."""
