# A step in the model's place is followed by cosine scoring.
_target_: spkrec.steps.Anchor
components: 64
iterations: 10
relevance: 16.0
space: anchors  # or eigenvoices
references: 256  # background speakers used, at most
dimensions: 100  # kept, at most
