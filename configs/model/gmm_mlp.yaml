defaults: [mlp]

_target_: spkrec.models.GMMMLP
components: 64
iterations: 10
impostors: frames
