_target_: spkrec.models.Supervector
components: 256
iterations: 10
relevance: 4.0
coarse: 10
deltas: ${features.deltas}
temperature: 1.3
