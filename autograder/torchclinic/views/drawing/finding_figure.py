"""Draw the figure that suits the type of a finding's evidence, if there is such a figure."""

from collections.abc import Callable
from typing import Any

from torchclinic.facts.batches import BatchPair
from torchclinic.facts.checkpoint_keys import KeyMatch
from torchclinic.facts.loop_timeline import Timeline
from torchclinic.facts.module_tree import Tree
from torchclinic.facts.optimizer_links import Links
from torchclinic.facts.replicas import Run
from torchclinic.facts.shape_flow import Flow
from torchclinic.facts.training_history import TrainingHistory
from torchclinic.facts.value_ranges import Ranges
from torchclinic.views.drawing.batches import draw_batches
from torchclinic.views.drawing.checkpoint_keys import draw_keys
from torchclinic.views.drawing.figure import Figure
from torchclinic.views.drawing.loop_timeline import draw_timeline
from torchclinic.views.drawing.optimizer_links import draw_links
from torchclinic.views.drawing.replicas import draw_replicas
from torchclinic.views.drawing.shapes import draw_shapes
from torchclinic.views.drawing.training_history import draw_history
from torchclinic.views.drawing.tree import draw_tree
from torchclinic.views.drawing.value_ranges import draw_ranges

_DRAWERS: dict[type, Callable[[Any], Figure]] = {
    BatchPair: draw_batches,
    KeyMatch: draw_keys,
    Links: draw_links,
    Ranges: draw_ranges,
    Run: draw_replicas,
    Flow: draw_shapes,
    Timeline: draw_timeline,
    TrainingHistory: draw_history,
    Tree: draw_tree,
}


def draw(evidence: object) -> Figure | None:
    drawer = _DRAWERS.get(type(evidence))
    return drawer(evidence) if drawer else None
