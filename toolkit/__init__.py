"""Judge a recommender or a shopping model from logged data."""
