# The video front end. It goes beside the audio's: +features@streams.motion=motion
_target_: spkrec.features.Motion
region: mouth  # or frame
mouth_centre: null  # [down, across] as shares of the image; null finds the mouth
mouth_size: [0.24, 0.22]  # height and width, as shares of the image's height
radius: 5
subpixel: true
remove_head: true
stiffness: 3.0
shape: false  # appends how the region looks
