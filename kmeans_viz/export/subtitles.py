"""An animation's text as WebVTT and SubRip subtitles, timed to its MP4, and as a plain-text transcript."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from kmeans_viz.export.svg import sanitize_xml_text
from kmeans_viz.export.video import sample_frame_keys
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.timeline import FRAME_MS

# SubRip has no escapes. A word joiner after these characters keeps players from parsing a tag or a time range.
SRT_MARKUP = re.compile(r"<(?=\S)|\{(?=\S)|--(?=>)")
WORD_JOINER = "\u2060"


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    text: str

    def format_time_range(self, decimal_separator: str) -> str:
        return " --> ".join(
            f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_separator}{ms % 1000:03}"
            for ms in (self.start_ms, self.end_ms)
        )


def write_vtt(animation: Animation, indices: Sequence[int], path: Path) -> None:
    blocks = [
        f"{cue.format_time_range('.')}\n{escape(cue.text, quote=False)}" for cue in _iter_cues(animation, indices)
    ]
    _write_blocks(["WEBVTT", *blocks], path)


def write_srt(animation: Animation, indices: Sequence[int], path: Path) -> None:
    blocks = [
        f"{number}\n{cue.format_time_range(',')}\n{SRT_MARKUP.sub(rf'\g<0>{WORD_JOINER}', cue.text)}"
        for number, cue in enumerate(_iter_cues(animation, indices), 1)
    ]
    _write_blocks(blocks, path)


def write_transcript(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write the title, then the text of each step in `indices` and of its transitions. No step is abbreviated."""
    blocks = [_join_lines(animation.title)]
    for index in indices:
        texts = [transition.text for transition in animation.get_transitions(index) if transition.text]
        texts.append(animation.get_text(index))
        for (headline, counter), group in groupby(texts, lambda text: (text.headline, text.counter)):
            captions = list(dict.fromkeys(text.caption for text in group))
            complete = [caption for caption in captions if sum(caption in other for other in captions) == 1]
            blocks.append(_join_lines(" · ".join(filter(None, [headline, counter])), *complete))
        blocks.append(_join_lines(*animation.get_new_annotations(index)))
    _write_blocks(blocks, path)


def _iter_cues(animation: Animation, indices: Sequence[int]) -> Iterator[Cue]:
    """Yield a cue for each sequence of video frames that have the same headline and caption."""
    start_ms = 0
    texts = (key.text or animation.get_text(key.index) for key in sample_frame_keys(animation, indices))
    for lines, frames in groupby(texts, lambda text: (text.headline, text.caption)):
        end_ms = start_ms + FRAME_MS * len(list(frames))
        if text := _join_lines(*lines):
            yield Cue(start_ms, end_ms, text)
        start_ms = end_ms


def _join_lines(*texts: str) -> str:
    """Return each of `texts` on one line, with no blank line, which would end a cue."""
    return "\n".join(sanitize_xml_text(" ".join(text.splitlines())) for text in texts if text.strip())


def _write_blocks(blocks: Sequence[str], path: Path) -> None:
    path.write_text("\n\n".join(filter(None, blocks)) + "\n", "utf-8", newline="\n")
