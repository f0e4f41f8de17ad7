"""The work on files and text. It knows nothing of jobs, and each function is safe to repeat."""

import hashlib
import json
import math
import os
import re
import zlib
from pathlib import Path

FOLDER = Path(os.environ.get("LIBRARY", "library")).resolve()
PUBLISHED = FOLDER / "published"
WORDS_ON_A_PAGE = 200
DIMENSIONS = 256

Vector = list[float]


def store(data: bytes) -> str:
    """Keeps an upload, and gives the name by which the other functions know it."""
    document = hashlib.sha256(data).hexdigest()[:16]
    _write(FOLDER / document / "upload", data)
    return document


def split(document: str) -> int:
    """Writes a file for each page, and gives their number."""
    words = (FOLDER / document / "upload").read_text("utf-8", errors="replace").split()
    starts = range(0, len(words), WORDS_ON_A_PAGE)
    for page, start in enumerate(starts, 1):
        text = " ".join(words[start : start + WORDS_ON_A_PAGE])
        _write(FOLDER / document / f"{page}.txt", text.encode())
    return len(starts)


def read_page(document: str, page: int) -> str:
    return (FOLDER / document / f"{page}.txt").read_text("utf-8")


def vector_of(text: str) -> Vector:
    """Counts words by their hash, which needs no model. A call to a real one would go here."""
    counts = [0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    length = math.hypot(*counts) or 1
    return [round(count / length, 4) for count in counts]


def write_index(document: str, vectors: list[Vector], approver: str) -> str:
    path = PUBLISHED / f"{document}.json"
    _write(path, json.dumps({"approved_by": approver, "vectors": vectors}).encode())
    return str(path)


def _write(path: Path, data: bytes) -> None:
    """Renames into place, so that a crash leaves no half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.urandom(4).hex()}")
    partial.write_bytes(data)
    partial.replace(path)
