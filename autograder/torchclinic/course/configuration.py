"""What a course's `nbgrader_config.py` calls."""

from pathlib import Path

from traitlets.config import Config

SOURCE_DIRECTORY = "solutions"
RELEASE_DIRECTORY = "notebooks"
_HOOKS = "torchclinic.nbgrader_hooks"


def configure(config: Config, root: str | Path) -> None:
    """Make nbgrader's commands and formgrader's buttons run the same code as `clinic`."""
    config.CourseDirectory.root = str(Path(root).resolve())
    config.CourseDirectory.setdefault("source_directory", SOURCE_DIRECTORY)
    config.CourseDirectory.setdefault("release_directory", RELEASE_DIRECTORY)
    config.GenerateAssignment.exporter_class = f"{_HOOKS}.Release"
    config.Autograde.exporter_class = f"{_HOOKS}.Grade"
    config.GenerateFeedback.exporter_class = f"{_HOOKS}.Feedback"
    config.ExchangeFactory.release_feedback = f"{_HOOKS}.ReleaseFeedback"
    config.ExportApp.plugin_class = f"{_HOOKS}.Export"
