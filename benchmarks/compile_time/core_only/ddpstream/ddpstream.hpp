#pragma once

// Replaces the umbrella header, so that compile_time.py can time one program with both.
#include <ddpstream/core.hpp>
