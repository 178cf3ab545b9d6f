# Everything needed to build, test and lint ddpstream. `./dev` installs it into .conda/.
name: ddpstream
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The libraries behind the optional layers
  - libtorch=2.14.*=cpu*
  - libarrow=25.*
  - libparquet=25.*
  # Building
  - gxx_linux-64=16
  - cmake>=4.4
  - ninja
  - meson
  - pkg-config
  - ccache
  # Tests, benchmarks and examples
  - doctest
  - rapidcheck
  - benchmark
  - cli11
  # Test data, reference results and baselines
  - python=3.13
  - pytorch=2.14.*=cpu*
  - numpy
  - pandas
  - pyarrow
  - polars
  - scikit-learn
  - pytest
  - seaweedfs # An S3 server
  # Linters
  - clang-tools=22
  - clangxx=22
  - libcxx-devel=22
  - compiler-rt=22 # libFuzzer
  - shellcheck
  - ruff
  - mypy
  - pip
  - pip:
      # Linting the Python package and checking its wheel
      - nanobind
      - auditwheel
      # The manual's site
      - sphinx
      - myst-parser
      - furo
      # The frameworks that it is tested in
      - lightning
      - accelerate
      - transformers
      - datasets
      - trl
      - webdataset
      - pillow
      - schedulefree
      # It writes the Delta tables of the tests, and says which rows they have.
      - deltalake
      # TensorBoard's own reader checks the event files. Its conda build needs a gRPC that Arrow's
      # rules out.
      - tensorboard
