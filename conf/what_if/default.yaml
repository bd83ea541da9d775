# A change to every row, whose effect on demand is reported; off until a feature is named.
feature: null # a feature, or a value by item such as price
add: null # give one of add, multiply and set
multiply: null
set: null # a number or a level
baseline: null # the value that every row has before the change; null is the observed one
items: [] # whose price or covariate changes; empty for all
by: null # a feature whose subgroups are reported; the formula must let the effect differ by it
randomised: false # true if the feature was assigned at random, which makes the change an effect
