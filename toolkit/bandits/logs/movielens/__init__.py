"""MovieLens: fetch a release, parse its ratings and movies, and turn them into a log."""
