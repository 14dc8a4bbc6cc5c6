# A step in the model's place is followed by cosine scoring.
_target_: spkrec.steps.Supervector
components: 256
iterations: 10
relevance: 4.0
coarse: 10  # this many leading coefficients assign frames to components
temperature: 1.3  # above 1, a frame is shared among more components
