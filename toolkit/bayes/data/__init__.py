"""From a table to the model's arrays: reader -> `Study` of validated columns -> `Encoding`."""
