# The log energy of every frame, as the last value, from which password models estimate a take's noise.
# It goes beside the audio's front end: +features@streams.energy=energy
_target_: spkrec.features.LPC
sample_rate: ${channel.sample_rate}
order: 1
hop_seconds: 0.02
energy: true
silence_db: null
