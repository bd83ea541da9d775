# @package _global_
# Forecast totals per outcome and period with a finished choice fit.
task: forecast
fit: ??? # the run directory of task=choice
periods: 8 # how many periods after the transactions to simulate
future: null # a table of planned prices and calendar columns by period; for data=table, the rows
new_customers: 0 # customers without a history, added to the known ones
draws: 500 # simulations behind each interval
sheet: null # of a workbook that has several
decimal: auto # or point, comma: the decimal mark
encoding: auto # of a CSV file, such as cp1251
