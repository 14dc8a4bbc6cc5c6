_target_: spkrec.features.SSL
sample_rate: ${channel.sample_rate}
model: facebook/wav2vec2-base-960h  # an id on the Hugging Face hub, or a folder
layer: 2  # 0 is the input of the first transformer layer
revision: null
digest: null  # of the weights; if it is given, weights with another digest are refused
window_seconds: 20.0
silence_db: null  # null keeps every frame
normalize: none  # none, mean or mean_variance
