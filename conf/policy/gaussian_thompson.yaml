# Thompson sampling for real-valued rewards.
gaussian_thompson:
  kind: gaussian_thompson
