# Resolution and smoothing of plots
dpi: 110
window: auto # matches in the trailing mean reward; auto scales it with the horizon
