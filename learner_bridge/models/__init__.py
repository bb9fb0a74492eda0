"""Making models: training, validation on later queries, and a trial before production."""
