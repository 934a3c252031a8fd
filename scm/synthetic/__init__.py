"""Random graphs and models, whose truth is known."""

from scm.synthetic.graphs import random_dag
from scm.synthetic.models import random_model

__all__ = ["random_dag", "random_model"]
