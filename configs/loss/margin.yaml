_target_: spkrec.networks.AdditiveMargin
margin: 0.2
scale: 30.0
angular: true  # adds the margin to the angle; false takes it off the cosine
