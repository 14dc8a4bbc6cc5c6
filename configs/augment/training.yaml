# Two more speeds of each background speaker, and no copies at enrolment. Add augment.noise and augment.rooms.
defaults:
  - none

speeds: [0.9, 1.1]
enrolment: false
