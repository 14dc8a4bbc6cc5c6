_target_: spkrec.features.Embedding
sample_rate: ${channel.sample_rate}
network: ???  # {_target_: a module from (1, samples) to (1, dimensions)}
