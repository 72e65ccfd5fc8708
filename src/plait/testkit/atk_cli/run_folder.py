"""The folder of one run, and its log."""

import hashlib
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import msgspec

from plait.testkit.job import Job

ATK_TIME_ZONE = timezone(timedelta(hours=8))
TIME_FORMAT = "%Y-%m-%d-%H-%M-%S-%f"
TIME = re.compile(r"\d{4}(-\d\d){5}-\d{6}")
LOG = Path("log", "atk.log")


class RunFolder:
    """The folder ROOT/atk_output/STEM_TIME. A resumed run goes on in the one that it began."""

    def __init__(self, root: Path, job: Job, has_time: bool, resume: bool) -> None:
        stem, parent = Path(job.case_file).stem, root / "atk_output"
        same_results = msgspec.structs.replace(job, timeout=0)
        self._mark = f"job {hashlib.sha256(msgspec.json.encode(same_results)).hexdigest()[:16]}"
        time = self._last_time(parent, stem) if resume and has_time else None
        time = time or datetime.now(ATK_TIME_ZONE).strftime(TIME_FORMAT)
        self.path = parent / (f"{stem}_{time}" if has_time else stem)
        self.workbook = self.path / "report" / f"{stem}_reports_{time.rpartition('-')[0]}.xlsx"

    def create(self, resume: bool) -> None:
        self.workbook.parent.mkdir(parents=True, exist_ok=True)
        (self.path / LOG).parent.mkdir(exist_ok=True)
        if not resume:  # Or a script would find the verdict of an earlier run.
            (self.path / LOG).unlink(missing_ok=True)
        self.log(self._mark)

    def log(self, text: str, level: str = "INFO") -> None:
        """Every line gets the prefix, so nothing that a plugin prints passes for one of ours."""
        prefix = f"[{datetime.now(ATK_TIME_ZONE):%Y-%m-%d %H:%M:%S}] [{level}]"
        with (self.path / LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{prefix} {line}\n" for line in text.splitlines())

    def _last_time(self, parent: Path, stem: str) -> str | None:
        for folder in sorted(parent.glob("*"), reverse=True):
            if TIME.fullmatch(time := folder.name.removeprefix(f"{stem}_")):
                with suppress(OSError), (folder / LOG).open("rb") as log:
                    if self._mark.encode() in log.readline(200):
                        return time
        return None
