# The video front end. It goes beside the audio's: +features@streams.motion=motion
_target_: spkrec.features.Motion
region: mouth  # or frame
mouth_centre: null  # [down, across] as shares of the image; null finds the mouth
mouth_size: [0.24, 0.22]  # height and width, as shares of the image's height
radius: 5  # of the search, in pixels of a 288-line video
subpixel: true
remove_head: true  # takes out the shift, turn and zoom that all blocks share
stiffness: 3.0  # holds blocks without texture to the motion of the whole region
shape: false  # true appends values for the region's appearance to those for its motion
