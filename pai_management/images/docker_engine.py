"""The admin's own Docker, which DOCKER_HOST may place on another machine."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pai_client.images.archives import SavedImage, read_archive
from pai_formats.backups.streams import as_file
from pai_formats.images import ImageName
from pai_formats.problems import PaiError, Problem
from pai_management.progress import Progress

if TYPE_CHECKING:
    from docker import APIClient

# Docker is silent while it gathers a large image.
_TIMEOUT_SECONDS = 3600


def build_dockerfile(dockerfile: Path, name: ImageName, progress: Progress) -> None:
    """The file's folder is the context. The image stays in Docker, under that name."""
    last_lines: deque[str] = deque(maxlen=15)
    with _engine() as docker, progress.step(f"Build {name}"):
        for report in docker.build(
            path=str(dockerfile.absolute().parent),
            dockerfile=dockerfile.name,
            tag=str(name),
            rm=True,
            forcerm=True,
            decode=True,
        ):
            for line in filter(str.strip, report.get("stream", "").splitlines()):
                last_lines.append(line)
                if line.startswith("Step "):
                    progress.note(line)
            if error := report.get("error"):
                fix = f"Mend that step. If it needs BuildKit: docker build -t {name} FOLDER"
                raise PaiError(Problem(error.strip(), fix, str(dockerfile), "\n".join(last_lines)))


def save_image(name: str, folder: Path, advance: Callable[[int], None]) -> list[SavedImage]:
    # With no tag, Docker would save every tag that the name has.
    tagged = str(ImageName.parse(name))
    with _engine() as docker:
        return read_archive(as_file(docker.get_image(tagged)), name, folder, advance)


@contextmanager
def _engine() -> Iterator["APIClient"]:
    import docker  # Slow, and most commands do without it.
    import requests

    try:
        with closing(docker.from_env(timeout=_TIMEOUT_SECONDS)) as client:
            yield client.api
    except docker.errors.APIError as error:
        fix = "`docker images` lists what it has." if error.status_code == 404 else "Correct that."
        raise PaiError(Problem(f"Docker refuses: {error.explanation}", fix)) from None
    except (docker.errors.DockerException, requests.RequestException) as error:
        fix = "Start Docker and check that you may use it, or set DOCKER_HOST."
        raise PaiError(Problem("Docker does not answer.", fix, detail=str(error))) from None
