compensation:
  _target_: spkrec.steps.Compensation
  components: 64
  strength: 0.75  # the share of each recording's offset that is removed
