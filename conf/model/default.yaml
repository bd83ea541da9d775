# Regressions for the visit, for each item given a visit, and for its amount given a purchase.
masked: true # false counts non-visitors as buying nothing, which biases the items
slope_sd: 1.0 # prior sd of each slope, per standard deviation of its feature
intercept_sd: auto # prior sd of each intercept; auto is 1 on simulated data and 5 on yours
priors: [] # of single coefficients, as in [{feature:price,outcome:tea,mean:-1,sd:0.5}]
pool_items: false # true gives the items' slopes and intercepts a shared, learned prior
pool_groups: auto # an effect per customer or store; auto is on where rows repeat one
taste_effects: auto # an effect per group and item; auto is on with pooled groups and no purchase history
period_effects: auto # an effect per period, and per period and item; auto is on where rows share one
basket_factor: auto # a latent size of each visit's basket; auto is on for transactions of 3+ items
amount_family: auto # count or continuous; auto is count for whole numbers of units
