# CAM++ with its published weights, which are downloaded once. It needs features=fbank.
pretrained:
  _target_: spkrec.steps.Pretrained
  frames_after: null  # 0 to 3: the frames after so many dense blocks, instead of an embedding
