# How much of a table and of a posterior the checks of a choice model use.
rows: 10000 # a larger table is checked on a random subsample, and the report says so
draws: 1000 # posterior draws behind log losses and what-ifs
