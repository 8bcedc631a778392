"""Write all that students may have into a folder of its own."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from torchclinic.course.data.folder import Course
from torchclinic.course.data.layout import COLAB_DIRECTORY, PUBLISHED, START_PAGE
from torchclinic.course.files import Files, read_files, replace_file, replace_folder
from torchclinic.course.git import git
from torchclinic.course.lessons.drift import page_of, written_start_page
from torchclinic.course.lessons.front_pages import Links, readme, start_text
from torchclinic.course.lessons.leaks import refuse_leaks
from torchclinic.course.lessons.one_file import as_one_file
from torchclinic.course.lessons.source import LessonSource, as_written
from torchclinic.course.workflows.release import release
from torchclinic.errors import InputError

_IGNORED = b"__pycache__/\n.ipynb_checkpoints/\n"


@dataclass(frozen=True)
class Published:
    lessons: list[str]  # all that the folder now holds
    links: Links


def publish(course: Course, folder: Path, lessons: list[str], given: dict[str, str]) -> Published:
    """Lessons that were published there before stay. `given` changes the `Links` of last time."""
    found = _contents(course, folder)
    earlier = json.loads(found.get(PUBLISHED, b"{}"))
    links = Links(**earlier.get("links", {}) | given)
    sources = [as_written(course, name) for name in course.lessons()]
    chosen = [source for source in sources if source.name in lessons]

    titles = {p: t for p, t in earlier.get("titles", {}).items() if p in found}
    titles = {path: title for path, title in titles.items() if path.split("/")[0] not in lessons}
    files: Files = {}
    for source in chosen:
        files |= {f"{source.name}/{name}": data for name, data in source.released.items()}
        titles |= _titles(source)
        if source.stem:
            files[f"{COLAB_DIRECTORY}/{source.name}.ipynb"] = as_one_file(source)
    titles = dict(sorted(titles.items()))
    one_files = {path: f"{COLAB_DIRECTORY}/{path.split('/')[0]}.ipynb" for path in titles}
    one_files = {path: one for path, one in one_files.items() if one in files or one in found}
    recorded = asdict(links) | {"url": links.url and links.address}
    files[PUBLISHED] = json.dumps({"links": recorded, "titles": titles}, indent=1).encode() + b"\n"
    files[START_PAGE] = page_of(start_text(written_start_page(course), titles))
    files["README.md"] = readme(titles, one_files, links).encode()
    files[".gitignore"] = found.get(".gitignore", _IGNORED)

    # Whatever else lies there goes to students too, and may be any lesson's solution.
    staying = {name: data for name, data in found.items() if name.split("/")[0] not in lessons}
    others = {name: data for name, data in (staying | files).items() if not _ours(name, titles)}
    for source in sources:
        refuse_leaks(source, others)
    release(course, lessons)  # so that what is handed out is what will be marked
    for source in chosen:
        replace_folder(folder / source.name, source.released)
    for name, data in files.items():
        if name.split("/")[0] not in lessons:
            replace_file(folder / name, data)
    return Published(sorted({path.split("/")[0] for path in titles}), links)


def _ours(name: str, titles: dict[str, str]) -> bool:
    """Whether it is part of a lesson, which its own release searches."""
    lessons = {path.split("/")[0] for path in titles}
    top, _, rest = name.partition("/")
    return top in lessons or (top == COLAB_DIRECTORY and rest.removesuffix(".ipynb") in lessons)


def _titles(source: LessonSource) -> dict[str, str]:
    templates = source.templates
    return {
        f"{source.name}/{template.name}.ipynb": source.assignment.title
        + f": {template.name}" * (len(templates) > 1)
        for template in templates
    }


def _contents(course: Course, folder: Path) -> Files:
    """Refuses a folder in which something could be lost, or given away."""
    directory, place = course.directory, folder.resolve()
    own = [course.root / directory.source_directory, course.root / directory.release_directory]
    if course.root.is_relative_to(place) or any(map(place.is_relative_to, own)):
        raise InputError(f"{folder} holds the course's own files; publish to a folder of its own.")
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder.")
    if COLAB_DIRECTORY in course.lessons():
        raise InputError(f"A lesson cannot be called {COLAB_DIRECTORY}; rename its folder.")
    names = {path.name for path in folder.glob("[!.]*")}
    if not (folder / PUBLISHED).exists() and names - {"LICENSE"}:
        raise InputError(f"{folder} holds {min(names - {'LICENSE'})}; publish to an empty folder.")
    history = ["log", "--all", "--format=%h", "--", directory.source_directory]
    if (folder / ".git").exists() and git(*history, cwd=folder).stdout:
        raise InputError(
            f"The git history of {folder} holds {directory.source_directory}/, and students who "
            "clone it would get that too; publish to a new repository."
        )
    return read_files(folder)
