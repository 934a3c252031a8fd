"""Random graphs, models and data, whose truth is known."""

from scm.synthetic.cases import Case, Cases
from scm.synthetic.files import load
from scm.synthetic.generation import dataset, datasets
from scm.synthetic.graphs import random_dag
from scm.synthetic.models import random_model

__all__ = ["Case", "Cases", "dataset", "datasets", "load", "random_dag", "random_model"]
