"""The public River estimators, which wrap a model or are transductive, and the metrics on their regions."""
