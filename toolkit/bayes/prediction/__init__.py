"""From a fitted model to answers: probabilities, what-ifs, elasticities and forecasts."""
