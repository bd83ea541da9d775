# MovieLens ratings, downloaded once or read from a zip or directory.
kind: movielens
release: ml-latest-small # or ml-100k, ml-1m, ml-10m, ml-20m, ml-25m, ml-32m
path: null # a zip or directory to read instead of downloading the release
min_ratings: auto # drop movies with fewer; auto keeps the 100 most rated
threshold: 4.5 # a rating of this or more is a like
order: shuffle # or file, time
user: auto # intervals cluster by userId; null treats ratings as independent
default_slate_size: 5
