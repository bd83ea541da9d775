# Arms drawn in proportion to exp(mean / temperature).
softmax:
  kind: softmax
  temperature: 0.1 # as a share of the reward range; lower is greedier
