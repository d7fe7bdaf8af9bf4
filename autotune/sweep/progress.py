"""What a sweep tells whoever is watching."""

from autotune.core.outcome import Trial


class Progress:
    """Says nothing. The command line overrides it. `phase` is called from the trials' threads."""

    def note(self, text: str) -> None:
        pass

    def working(self, text: str) -> None:
        """What the search is doing."""

    def starts(self, used: int, most: int, seconds_left: float) -> None:
        """`seconds_left` is predicted, and assumes that every start is used."""

    def phase(self, trial: int, text: str) -> None:
        pass

    def finished(self, trial: Trial) -> None:
        pass
