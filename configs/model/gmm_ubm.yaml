_target_: spkrec.models.GMMUBM
components: 256
iterations: 10
relevance: 16.0
adaptation: map  # map, mllr or liamap
map_variances: false
map_weights: false
scoring: top  # top, exact or linear
top: 5  # components scored for each frame, with scoring=top
