# UCB that forgets, for drifting rewards.
discounted_ucb:
  kind: discounted_ucb
  discount: 0.999 # per response, so it remembers about 1 / (1 - discount) of them
  c: 0.5 # weight of the confidence bonus
