"""One folder per service. A package only so that the folders ship inside the wheel."""
