# For choice: simulated shoppers of any size, drawn from the run's seed.
kind: simulated_choice
rows: 2000
features: 3 # standard normal
items: 10
correlation: 0 # between any two features
visit_rate: null # probability of a visit at average features; null draws its log odds from N(0, 1)
item_rate: null # the same for each item, given a visit
slope_sd: 1.0 # of the true slopes
item_spread: null # a number makes items alike: their coefficients scatter by this sd
prices: false # give each item a standard normal price in each row
groups: 0 # customers that the rows are assigned to in turn, each with effects of their own
group_sd: 1.0 # of those effects, in log odds
group_features: 0 # how many of the features are constant within a customer
taste_sd: 0.0 # of each customer's effect on each item
periods: 0 # periods that the rows span in order, each with shocks that its rows share
period_sd: 0.4 # of those shocks, in log odds
period_autocorrelation: 0.0 # between the shocks of consecutive periods
period_features: 0 # how many of the other features are constant within a period
period_prices: false # make prices constant within a period
basket_sd: 0.0 # of each visit's effect on all items
holdout: 0 # share of rows to score a separate fit on: the latest periods, or else random rows
