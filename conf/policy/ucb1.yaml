# Mean + sqrt(2 ln t / n), unseen arms first.
ucb1:
  kind: ucb1
