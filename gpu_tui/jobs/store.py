"""What this computer keeps of a fleet's jobs: their last known state, their logs and its duties."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.base.files import locked, private_folder, write_json
from gpu_tui.base.paths import Home
from gpu_tui.jobs.duties import DUTIES_FORMAT, Duties
from gpu_tui.jobs.model import JOB_FORMAT, Job, merge


def fleets_with_open_jobs(home: Home) -> list[str]:
    return sorted({path.parents[2].name for path in home.fleets.glob("*/jobs/.open/*")})


class JobStore:
    def __init__(self, home: Home, fleet: str) -> None:
        self.path = home.fleets / fleet / "jobs"
        # An empty file for each job that is not over or has duties left, so `list` reads few.
        self._open = self.path / ".open"
        self.problems: dict[str, str] = {}  # by id, why a job was left out of a listing

    def folder(self, job_id: str) -> Path:
        return self.path / job_id

    def log(self, job_id: str, attempt: int, node: str) -> Path:
        return self.folder(job_id) / f"attempt-{attempt}" / f"{node}.log"

    def code(self, job_id: str) -> Path:
        """Return where the code is kept while a restart may need it."""
        return self.folder(job_id) / "code"

    def follower_lock(self, job_id: str) -> Path:
        """Return the lock that commands share while they wait for a job."""
        return self.folder(job_id) / "followed"

    def marker(self, job_id: str) -> Path:
        """Return the file that exists while the job is open."""
        return self._open / job_id

    def load(self, job_id: str) -> Job | None:
        return JOB_FORMAT.read(self.folder(job_id) / "job.json", Job, self._way_out(job_id))

    def duties(self, job_id: str) -> Duties | None:
        path = self.folder(job_id) / "duties.json"
        return DUTIES_FORMAT.read(path, Duties, self._way_out(job_id))

    def all(self) -> list[Job]:
        """Return the jobs that can be read, newest first."""
        return self._load_each(self.path)

    def open(self) -> list[Job]:
        """Return the jobs that are not over or have duties left, newest first."""
        return self._load_each(self._open)

    def running(self) -> Job | None:
        return next((job for job in self.open() if job.state == "running"), None)

    def pending(self) -> list[tuple[Job, Duties]]:
        """Return the jobs for which this computer has something left to do."""
        found = []
        for job in self.open():
            with self._noting_problem(job.id):
                if (duties := self.duties(job.id)) and duties.stage != "done":
                    found.append((job, duties))
        return found

    def save(self, news: Job) -> Job:
        """Take in an account of a job, and return all that is now known of it."""
        with locked(self.path / ".lock"):
            known = self.load(news.id)
            if (job := merge(known, news)) != known:
                with self._indexing(job.id):
                    write_json(self.folder(job.id) / "job.json", job)
        return job

    def save_duties(self, job_id: str, duties: Duties) -> None:
        with locked(self.path / ".lock"), self._indexing(job_id):
            write_json(self.folder(job_id) / "duties.json", duties)

    @contextmanager
    def _indexing(self, job_id: str) -> Iterator[None]:
        """Mark a job as open before a write, so that a crash cannot hide it from the watcher."""
        private_folder(self._open)
        (marker := self.marker(job_id)).touch()
        yield
        job, duties = self.load(job_id), self.duties(job_id)
        if job and job.is_over and (not duties or duties.stage == "done"):
            marker.unlink()

    def _load_each(self, folder: Path) -> list[Job]:
        jobs = []
        for path in folder.glob("[!.]*"):
            with self._noting_problem(path.name):
                if job := self.load(path.name):
                    jobs.append(job)
        return sorted(jobs, key=lambda job: (job.started, job.id), reverse=True)

    @contextmanager
    def _noting_problem(self, job_id: str) -> Iterator[None]:
        try:
            yield
        except GpuTuiError as error:
            self.problems[job_id] = error_text(error)

    def _way_out(self, job_id: str) -> str:
        return f"Delete that file. Job {job_id} keeps running, without its --fetch and --then."
