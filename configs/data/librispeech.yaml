layout: librispeech
path: ${cache_dir}/librispeech  # dev-clean is downloaded here if it is absent
cross_chapter: false  # tests come from another chapter than the enrolment
background: null  # a folder or manifest, all of which is the background
min_background_seconds: 0.0  # shorter recordings are left out of the background
