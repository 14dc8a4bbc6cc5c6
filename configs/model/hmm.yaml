_target_: spkrec.models.HMM
states: 4
components: 4
topology: ergodic  # or left_to_right
training_method: baum_welch  # or viterbi
scoring: forward  # or viterbi
iterations: 6
variance_floor: 0.05
