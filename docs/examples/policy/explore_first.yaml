# Random slates at first, then the best means.
explore_first:
  kind: file
  path: ${here:explore_first.py}
  responses: 500
