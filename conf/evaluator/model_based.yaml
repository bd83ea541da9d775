# Learns from a reward model and scores every event: for learners on a personalised log.
kind: model_based
default_horizon: auto
