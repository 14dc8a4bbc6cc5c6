_target_: spkrec.models.Cosine
