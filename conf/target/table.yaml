# Play arms with the fixed probabilities in a table.
kind: table
path: ???
arm: arm # column with the arm's id; an arm that is not listed is never played
probability: probability # column that sums to 1
position: position # if the table has this column, probabilities sum to 1 at each position
sheet: null # of a workbook that has several
decimal: auto # or point, comma
encoding: auto # of a CSV file, such as cp1251
