"""Reduces one input of a beamtime, unless the record beside its output shows that this is done."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ringstream import _core
from ringstream._errors import InputError

RECORD_VERSION = 1
# They decide where and how fast a file is reduced, so changing them is no reason to do it again.
KEYS_OF_THE_MACHINE = ("device", "threads", "read_threads")
LARGEST_HASHED_FILE = 128 << 20


@dataclass(frozen=True)
class FileOutcome:
    """What became of one input.

    Attributes:
        status: "reduced"; "skipped" if it was done already; "incomplete" if the output has lost frames, or "failed"
            if there is no new output.
        frames: The number that were reduced, also by an earlier run.
        device: Where that was, such as "cuda:1".
        problems: Why it is incomplete or failed.
    """

    input: str
    output: Path
    status: Literal["reduced", "skipped", "incomplete", "failed"]
    frames: int = 0
    lost: int = 0
    device: str = ""
    problems: tuple[str, ...] = ()

    @property
    def done(self) -> bool:
        return self.status in ("reduced", "skipped")


def _stamp(path: str | Path) -> list[int] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _digest(path: str) -> str | list[int] | None:
    """A calibration that is merely saved again must not undo a beamtime's work."""
    if os.path.getsize(path) > LARGEST_HASHED_FILE:
        return _stamp(path)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class FileTask:
    """All paths are absolute."""

    input: str
    output: Path
    settings: dict[str, Any]
    setting_files: tuple[str, ...]
    overwrite: bool

    @property
    def record_file(self) -> Path:
        return self.output.with_name(f"{self.output.name}.json")

    @property
    def text_folder(self) -> Path:
        return self.output.with_name(f"{self.output.stem}_text")

    def failure(self, cause: str) -> FileOutcome:
        return FileOutcome(self.input, self.output, "failed", problems=(cause,))

    def run(self, get_engine: Callable[[], _core.Engine]) -> FileOutcome:
        record = self._read_record()
        request = self._request()
        if record and self._is_done(record, request):
            return FileOutcome(self.input, self.output, "skipped", record["frames"], device=record["device"])
        self._refuse_to_replace_what_is_not_ours(record, [*request["sources"], *self.setting_files])

        engine = get_engine()
        with self._scratch_folder() as scratch:
            # Not named like a result, for those who search folders for them.
            partial = Path(scratch, f"{self.output.stem}.partial")
            report = _core.reduce_file(self.input, json.dumps(self.settings | {"output": str(partial)}), engine)
            if self._request() != request:
                return self.failure("the input, or a file that the settings name, changed while it was being reduced")
            if self._has_more_frames(record, report):
                kept = f"{self.output} is kept, since it has more frames than can be read now; delete it to go on"
                return FileOutcome(self.input, self.output, "failed", problems=(kept, *report.problems))
            made = {"complete": report.complete, "frames": report.done, "device": engine.device}
            self._put_in_place(partial, {"version": RECORD_VERSION, "request": request, **made})
        return FileOutcome(
            self.input,
            self.output,
            "reduced" if report.complete else "incomplete",
            report.done,
            report.lost,
            engine.device,
            tuple(report.problems),
        )

    def _request(self) -> dict[str, Any]:
        # The sources are looked for anew, since a virtual dataset can gain some while its own file stays the same.
        return {
            "input": self.input,
            "sources": {path: _stamp(path) for path in _core.source_files(self.input, json.dumps(self.settings))},
            "settings": {key: value for key, value in self.settings.items() if key not in KEYS_OF_THE_MACHINE},
            "setting_files": {path: _digest(path) for path in self.setting_files},
        }

    def _read_record(self) -> dict[str, Any] | None:
        """None unless it is one of ours, for this input."""
        try:
            record = json.loads(self.record_file.read_bytes())
            is_ours = record["version"] == RECORD_VERSION and record["request"]["input"] == self.input
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return dict(record) if is_ours else None

    def _is_done(self, record: dict[str, Any], request: dict[str, Any]) -> bool:
        return (
            record["complete"]
            and record["request"] == request
            and record["output"] == _stamp(self.output)
            and (not record["text_files"] or self._count_text_files() >= record["text_files"])
        )

    def _has_more_frames(self, record: dict[str, Any] | None, report: _core.FileReport) -> bool:
        """Raw data are often moved away long before their results are."""
        earlier_frames = record["frames"] if record else 1
        return not report.complete and self.output.exists() and report.done < earlier_frames

    def _count_text_files(self) -> int:
        return len(os.listdir(self.text_folder)) if self.text_folder.is_dir() else 0

    def _refuse_to_replace_what_is_not_ours(self, record: dict[str, Any] | None, read: list[str]) -> None:
        stamp = _stamp(self.output)
        if stamp and any(os.path.exists(path) and self.output.samefile(path) for path in read):
            raise InputError(f"the output {self.output} is also an input; choose another folder")
        if self.overwrite:
            return
        if stamp and not record:
            raise InputError(
                f"{self.output} exists and was not made from this input; pass overwrite=True to replace it"
            )
        if stamp and record and record["output"] != stamp:
            raise InputError(f"{self.output} was changed after it was made; pass overwrite=True to replace it")
        if self.settings.get("export") and not record and self._count_text_files():
            raise InputError(f"{self.text_folder} was not made from this input; pass overwrite=True to write there")

    def _scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        """Beside the output, so that a rename moves the result. Clears away those of workers that were killed."""
        prefix = f".{self.output.name}.partial-"
        self.output.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in self.output.parent.glob(glob.escape(prefix) + "*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        return tempfile.TemporaryDirectory(prefix=prefix, dir=self.output.parent, ignore_cleanup_errors=True)

    def _put_in_place(self, partial: Path, record: dict[str, Any]) -> None:
        """The output goes first and comes last, so that at no moment it lies beside another's record."""
        texts = list(partial.with_name(self.text_folder.name).glob("*"))
        _sync(partial)
        new_record = partial.with_name("record")
        new_record.write_text(json.dumps(record | {"output": _stamp(partial), "text_files": len(texts)}, indent=1))
        _sync(new_record)

        self.output.unlink(missing_ok=True)
        new_record.replace(self.record_file)
        if texts:
            self.text_folder.mkdir(exist_ok=True)
        for text in texts:
            text.replace(self.text_folder / text.name)
        partial.replace(self.output)
