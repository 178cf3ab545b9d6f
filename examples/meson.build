executable('example-own-stage', 'own_stage.cpp', dependencies: layers['core'])
executable('example-range-sources', 'range_sources.cpp', dependencies: layers['core'])

if 'table' not in layers or 'train' not in layers
  subdir_done()
endif

cli11 = dependency('CLI11', include_type: 'system', required: get_option('develop'), disabler: true)
foreach program : ['windows', 'train', 'predict']
  executable('ddpstream-' + program, 'programs' / program + '.cpp', dependencies: [ddpstream_compiled_dep, cli11])
endforeach

foreach job : ['churn', 'cluster', 'gan', 'own_loop', 'retrieval', 'scaling', 'slow_loader']
  executable('example-' + job.replace('_', '-'), 'jobs' / job + '.cpp', dependencies: ddpstream_compiled_dep)
endforeach
