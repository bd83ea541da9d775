# A draw from each arm's Beta posterior.
thompson:
  kind: thompson
