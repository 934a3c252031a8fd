"""Monte Carlo studies of estimators."""

from scm.studies.replication import replicate
from scm.studies.results import Study

__all__ = ["Study", "replicate"]
