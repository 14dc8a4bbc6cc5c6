speaker_offset:
  _target_: spkrec.steps.SpeakerOffset
  size: null  # null keeps every axis
  shrinkage: null  # 0 to 1; null takes more the smaller the background is
  min_speakers: null  # in a fusion: it is left out if fewer background speakers than this have two recordings
