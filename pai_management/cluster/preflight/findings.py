from pai_formats.problems import Problem


class Caution(Problem):
    """A finding that is shown, and does not stop bootup."""
