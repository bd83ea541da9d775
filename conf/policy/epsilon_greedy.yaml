# The best means so far, and sometimes a random slate.
epsilon_greedy:
  kind: epsilon_greedy
  epsilon: 0.1 # probability that the whole slate is random
