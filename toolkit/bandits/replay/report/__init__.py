"""The outputs of a comparison: its verdict, the diagnostics of its log, tables and plots."""
