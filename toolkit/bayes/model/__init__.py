"""The NumPyro model, the arrays that it takes, and data simulated from it."""
