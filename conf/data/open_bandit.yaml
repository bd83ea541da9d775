# ZOZO's Open Bandit Dataset, from its directory.
kind: open_bandit
path: ??? # the directory that holds random/ and bts/
logger: random # or bts, the Thompson sampling log
campaign: all # or men, women
order: shuffle # or auto, file, time
position: position # null pools the three display positions
min_events: 1 # drop items with fewer
default_slate_size: 1
