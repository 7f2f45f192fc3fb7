"""Which trial comes next, and which stops early.

Nothing here has a state of its own, a clock or a database. Every answer follows from the
experiment and from what its trials have reported, so any process can take a search over.
"""

from pai_platform.experiments.searchers.asha import Bracket, brackets_of, climb
from pai_platform.experiments.searchers.search import Search
from pai_platform.experiments.searchers.space import Result

__all__ = ["Bracket", "Result", "Search", "brackets_of", "climb"]
