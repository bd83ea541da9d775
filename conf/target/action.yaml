# Deterministic policies given by columns of the log: the arm that each would choose.
kind: action
name: ??? # a column, or [COLUMN,COLUMN]
