# A fusion with no members, for experiments that list their own. fusion.yaml would add two more.
_target_: spkrec.models.Fusion
