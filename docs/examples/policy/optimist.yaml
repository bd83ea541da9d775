# The mean reward plus a shrinking bonus.
optimist:
  kind: file
  path: ${here:optimist.py}
  bonus: 0.5
