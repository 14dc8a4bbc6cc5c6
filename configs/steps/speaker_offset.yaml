speaker_offset:
  _target_: spkrec.steps.SpeakerOffset
  size: null  # null keeps every axis
  shrinkage: null  # 0 to 1; null takes more the smaller the background is
  min_speakers: null  # with fewer who have two recordings, it gives zeros, and leaves a fusion to the others
