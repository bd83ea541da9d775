# For choice: the published simulation of 10,000 customers, 3 features and 2 items.
kind: reference
holdout: 0 # share of rows, chosen at random, to score a separate fit on
