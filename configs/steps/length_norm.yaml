length_norm:
  _target_: spkrec.steps.LengthNorm
