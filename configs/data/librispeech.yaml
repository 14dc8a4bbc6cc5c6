layout: librispeech
path: ${cache_dir}/librispeech  # dev-clean is downloaded here if it is absent
cross_chapter: false  # tests come from another chapter than the enrolment
