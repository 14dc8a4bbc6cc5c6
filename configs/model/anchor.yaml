_target_: spkrec.models.Anchor
components: 64
iterations: 10
relevance: 16.0
space: anchors  # or eigenvoices
references: 256
dimensions: 100
