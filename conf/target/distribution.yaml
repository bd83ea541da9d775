# Policies given by a column of probabilities per arm.
kind: distribution
name: ??? # a pattern in which * is the arm's id, or several, as in ['a_*','b_*']
