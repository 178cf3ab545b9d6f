# The tests in C++. Those that run the programs from Python are CMake's.
doctest = declare_dependency(
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  dependencies: dependency('doctest', include_type: 'system', required: get_option('develop'), disabler: true))
rapidcheck = dependency('rapidcheck', include_type: 'system', required: get_option('develop'), disabler: true)

core = files(
  'core/any_sequence_test.cpp',
  'core/batch_test.cpp',
  'core/contract_test.cpp',
  'core/flat_map_test.cpp',
  'core/from_shards_test.cpp',
  'core/golden_test.cpp',
  'core/group_by_test.cpp',
  'core/launch_test.cpp',
  'core/map_test.cpp',
  'core/mix_test.cpp',
  'core/own_stage_test.cpp',
  'core/pack_test.cpp',
  'core/position_test.cpp',
  'core/property_test.cpp',
  'core/rank_shard_test.cpp',
  'core/rehearse_test.cpp',
  'core/sampling_test.cpp',
  'core/shuffle_test.cpp',
  'core/sliding_window_test.cpp',
  'core/source_test.cpp',
  'core/split_test.cpp',
  'core/take_test.cpp',
  'core/to_arrays_test.cpp',
  'core/worker_shard_test.cpp',
)
test('core', executable('core-tests', 'main.cpp', core, dependencies: [layers['core'], doctest, rapidcheck]),
     timeout: 300)
test('parsers', executable('parser-tests', 'main.cpp', 'parsers/parsers_test.cpp',
                           dependencies: [layers['core'], doctest]), timeout: 300)

if 'table' in layers
  table = files('table/budget_test.cpp', 'table/choosing_test.cpp', 'table/columns_test.cpp', 'table/corpus_test.cpp',
                'table/delta_log_test.cpp', 'table/golden_test.cpp', 'table/layout_test.cpp',
                'table/ids_test.cpp', 'table/materialize_test.cpp', 'table/paging_test.cpp', 'table/shards_test.cpp',
                'table/to_arrays_test.cpp', 'table/zone_test.cpp')
  test('table', executable('table-tests', 'main.cpp', table, dependencies: [ddpstream_compiled_dep, doctest]),
       timeout: 300)
endif

if 'train' in layers
  tensor = files('tensor/collate_test.cpp', 'tensor/copy_ring_test.cpp')
  test('tensor', executable('tensor-tests', 'main.cpp', tensor, dependencies: [ddpstream_compiled_dep, doctest]),
       timeout: 300)

  train = files('train/main.cpp', 'train/audit_test.cpp', 'train/device_test.cpp', 'train/golden_test.cpp', 'train/output_test.cpp', 'train/overlap_test.cpp',
                'train/parts_test.cpp', 'train/sync_test.cpp', 'train/trainer_test.cpp')
  train_tests = executable('train-tests', train, dependencies: [ddpstream_compiled_dep, doctest],
                           cpp_args: '-DDDPSTREAM_STORED="@0@/programs/stored"'.format(meson.current_source_dir()))
  foreach ranks : ['1', '2', '3', '4']
    test('train-on-' + ranks, train_tests, args: ranks, timeout: 300, is_parallel: false)
  endforeach
endif
