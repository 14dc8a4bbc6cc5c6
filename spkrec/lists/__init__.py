"""The one reader of manifests, trial lists, keys and scores. It imports no torch, so `evaluate` is quick."""
