# Play each of an event's candidate arms equally often.
kind: uniform
