# Always the same slate: a baseline.
fixed:
  kind: fixed
  arms: null # slate_size ids, such as [318,296]; null takes the log's first arms
