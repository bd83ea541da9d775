# Thompson sampling that forgets, for drifting rewards.
discounted_thompson:
  kind: discounted_thompson
  discount: 0.999 # per response, so it remembers about 1 / (1 - discount) of them
