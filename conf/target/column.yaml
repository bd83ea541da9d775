# Policies given by columns of the log: each one's probability of the row's logged arm.
kind: column
name: ??? # a column, or [COLUMN,COLUMN]
