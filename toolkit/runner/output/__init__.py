"""Results as files, as an HTML report and on the terminal."""
