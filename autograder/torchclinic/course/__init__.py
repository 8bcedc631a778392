"""Create, release and verify a course, and configure nbgrader for it."""

from torchclinic.course.configuration import configure

__all__ = ["configure"]
