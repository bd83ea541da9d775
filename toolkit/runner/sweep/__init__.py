"""Many jobs: planned, launched, collected and compared."""
