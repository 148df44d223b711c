"""The folder that `run` writes. A later run replaces only what an earlier one wrote, and only once it has succeeded."""

import csv
import os
import shutil
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tta_ros.errors import DataError
from tta_ros.files import claim, refuse_existing

MASKS, TABLE, VIDEO, SETTINGS = "masks", "frames.csv", "overlay.mp4", "settings.json"
COLUMNS = (
    "frame",
    "stamp_ns",
    "domain",
    "domain_name",
    "distance",
    "confidence",
    "error",
    "condition",
    "status",
    "reason",
    "expected_error",
)
_DRAFT = ".running"
_GREY, _UP = 0, 2  # a colour type and a filter of PNG


@contextmanager
def run_folder(out: Path, overwrite: bool, names: Sequence[str]) -> Iterator[Path]:
    """Where to write the frames with these `names`: `out` itself, unless it holds results."""
    with claim(out):
        refuse_existing(out, overwrite)
        earlier, draft = _earlier_results(out), out / _DRAFT
        for path in (out / TABLE, out / VIDEO, out / SETTINGS, *(_mask_path(out, name) for name in names)):
            if path not in earlier and (path.is_symlink() or (path.exists() and path.stat().st_size)):
                raise DataError(f"{path} is not as `run` wrote it, so it is not replaced: move it, or change --out")
        shutil.rmtree(draft, ignore_errors=True)
        if not earlier:
            yield out
            return
        try:
            yield draft
            (out / MASKS).mkdir(exist_ok=True)
            fresh = {out / path.relative_to(draft): path for path in draft.rglob("*") if path.is_file()}
            for place, path in fresh.items():
                shutil.move(path, place)  # masks/ may be a link to another disk
            for path in earlier - fresh.keys():
                path.unlink(missing_ok=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def write_mask(out: Path, name: str, mask: np.ndarray) -> None:
    path, png = _mask_path(out, name), _png_without_end(mask)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(png + _ending(path, png))
    except OSError:
        path.unlink(missing_ok=True)  # half a mask has no signature, and would pass for the user's
        raise


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell


def _mask_path(out: Path, name: str) -> Path:
    return out / MASKS / f"{name}.png"


def _png_without_end(mask: np.ndarray) -> bytes:
    """Most rows of a mask repeat the one above, so this is quicker than OpenCV's way, and a fraction of the size."""
    rows = np.full((len(mask), 1 + mask.shape[1]), _UP, np.uint8)
    rows[0, 1:] = mask[0]
    np.subtract(mask[1:], mask[:-1], out=rows[1:, 1:])
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    header = _chunk(b"IHDR" + struct.pack(">IIBB3x", mask.shape[1], len(mask), 8, _GREY))
    return b"\x89PNG\r\n\x1a\n" + header + _chunk(b"IDAT" + packer.compress(rows.data) + packer.flush())


def _ending(path: Path, png: bytes) -> bytes:
    """With a signature, which fits no longer once the mask is edited or renamed."""
    checksum = zlib.crc32(png, zlib.crc32(os.fsencode(path.name)))
    return _chunk(b"tEXtSoftware\0tta_ros %08x" % checksum) + _chunk(b"IEND")


def _chunk(named: bytes) -> bytes:
    return struct.pack(">I", len(named) - 4) + named + struct.pack(">I", zlib.crc32(named))


def _is_signed(path: Path) -> bool:
    png, length = path.read_bytes(), len(_ending(path, b""))
    return png[-length:] == _ending(path, png[:-length])


def _earlier_results(out: Path) -> set[Path]:
    masks = [path for path in (out / MASKS).glob("*.png") if path.is_file()]
    ours = set(filter(_is_signed, masks))
    rows = _rows(out / TABLE)
    if rows and (out / SETTINGS).is_file() and b'"tta_ros":' not in (out / SETTINGS).read_bytes():
        # From 0.2.0, which neither signed nor gave its version: those that its table lists, unless changed since.
        listed, finished = {row[0] for row in rows if row and not row[-1]}, (out / TABLE).stat().st_mtime_ns
        ours |= {path for path in masks if as_text(path.stem) in listed and path.stat().st_mtime_ns <= finished}
    return ours | {out / name for name in (TABLE, VIDEO, SETTINGS) if (rows or ours) and (out / name).exists()}


def _rows(table: Path) -> list[list[str]]:
    """Nothing, unless the table is ours."""
    if not table.is_file():
        return []
    with table.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        return [[], *csv.reader(file)] if file.readline().startswith(",".join(COLUMNS[:4])) else []
