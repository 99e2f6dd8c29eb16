from .regression import check as check
from .reporting.page import report as report
from .study.definition import Study as Study
from .study.execution import run as run
from .study.replaying import replay as replay
from .study.results import Results as Results
from .study.results import read as read
