# For experiments that name their own members, which would be merged with those of fusion.yaml.
_target_: spkrec.models.Fusion
