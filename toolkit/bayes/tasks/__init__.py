"""The tasks of the choice model. Each maps its config to the api, and the results to files."""
