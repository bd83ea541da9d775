"""Run directories, sweeps and reports. It contains no statistics."""
