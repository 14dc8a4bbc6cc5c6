# The system of Larcher's report. experiment=password and experiment=password_video extend it.
# docs/passwords.md explains every setting.
_target_: spkrec.models.Password
up_to: video_tables  # speaker, hmm, video_tables or synchrony: each adds to the last
components: 512
iterations: 10
adaptation: liamap  # or map
speaker_relevance: 8.0
states: 20
gaussians: 20  # kept by each state
state_relevance: 0.02
weight_relevance: 0.2
passes: 2
video_stream: motion
video_states: 32
video_tables: shared  # shared by all passwords, or own for one set each
sync_values: 33
energy_stream: energy
noisy_twin: false  # a second model for noisy tests; it needs the energy stream and augment.snr_db
noisy_video_weight: 1.0  # with own tables, how many times more they count in heavy noise
cosine_weight: 0.0
transition_weight: 1.0
voice_discount: 0.0  # times the speaker score above voice_cap, taken off the score
voice_cap: 2.0
min_motion: 0.1
speaker_gate: ${decision.speaker_gate}
sync_gate: ${decision.sync_gate}
