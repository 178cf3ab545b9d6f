project('ddpstream', 'cpp', version: '0.3.0', license: 'MIT', meson_version: '>=1.12',
        default_options: ['cpp_std=c++23'])

compiler = meson.get_compiler('cpp')
if compiler.version().version_compare({'gcc': '<16', 'clang': '<22'}.get(compiler.get_id(), '<0'))
  error('ddpstream needs GCC 16 or Clang 22, or later, but @0@ is version @1@.'.format(
          compiler.cmd_array()[-1], compiler.version()),
        'Set CXX to a newer compiler, and use a new build directory.')
endif

# Each layer is dependency('ddpstream-NAME'), and dependency('ddpstream') is all that are enabled.
libraries = {}
foreach option, wheel : {'arrow': 'pyarrow', 'torch': 'torch'}
  wanted = get_option(option)
  if wanted.disabled()
    continue
  elif get_option('wheels') != ''
    flags = run_command(get_option('wheels'), files('cmake/wheels.py'), wheel, check: wanted.enabled())
    compile_args = []
    link_args = []
    foreach flag : flags.stdout().strip().split('\n')
      if flag.startswith('-D') or flag.startswith('-i')
        compile_args += flag
      else
        link_args += flag
      endif
    endforeach
    if flags.returncode() == 0
      libraries += {option: declare_dependency(compile_args: compile_args, link_args: link_args)}
    endif
  elif option == 'arrow'
    parquet = dependency('parquet', version: '>=24', required: wanted, include_type: 'system')
    if parquet.found()
      libraries += {option: [parquet, dependency('arrow-s3', required: false)]}
    endif
  else
    torch = dependency('Torch', method: 'cmake', modules: ['torch', 'torch_cpu'],
                       required: wanted, include_type: 'system')
    if torch.found()
      gpu = dependency('Torch', method: 'cmake', modules: ['torch_cuda', 'c10_cuda'],
                       required: false, include_type: 'system')
      libraries += {option: declare_dependency(compile_args: gpu.found() ? ['-DUSE_C10D_NCCL'] : [],
                                               dependencies: [torch, gpu])}
    endif
  endif
endforeach

bodies = []
layers = {'core': declare_dependency(include_directories: 'include', dependencies: dependency('threads'))}
if 'arrow' in libraries
  layers += {'table': declare_dependency(compile_args: '-DDDPSTREAM_TABLE',
                                         dependencies: [layers['core'], libraries['arrow']])}
  bodies += files('include/ddpstream/compiled/table.cpp')
endif
if 'torch' in libraries
  layers += {'tensor': declare_dependency(compile_args: '-DDDPSTREAM_TENSOR',
                                          dependencies: [layers['core'], libraries['torch']])}
  # The stand-ins come after all other paths, so that Gloo's real headers win where they exist.
  layers += {'ddp': declare_dependency(
    compile_args: ['-DDDPSTREAM_DDP', '-DUSE_DISTRIBUTED', '-DUSE_C10D_GLOO',
                   '-idirafter' + meson.current_source_dir() / 'include/ddpstream/ddp/compat'],
    dependencies: layers['tensor'])}
  layers += {'train': declare_dependency(compile_args: '-DDDPSTREAM_TRAIN', dependencies: layers['ddp'])}
  bodies += files('include/ddpstream/compiled/torch.cpp')
endif

enabled = []
foreach name, layer : layers
  meson.override_dependency('ddpstream-' + name, layer)
  enabled += layer
endforeach
ddpstream_dep = declare_dependency(dependencies: enabled)
meson.override_dependency('ddpstream', ddpstream_dep)

# The same, with the bodies that are no templates in a library.
ddpstream_compiled_dep = ddpstream_dep
if bodies.length() > 0
  declarations = declare_dependency(compile_args: '-DDDPSTREAM_COMPILED', dependencies: ddpstream_dep)
  ddpstream_compiled_dep = declare_dependency(
    link_with: static_library('ddpstream', bodies, dependencies: declarations, build_by_default: false),
    dependencies: declarations)
endif
meson.override_dependency('ddpstream-compiled', ddpstream_compiled_dep)

if get_option('develop').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
  subdir('tests')
endif
