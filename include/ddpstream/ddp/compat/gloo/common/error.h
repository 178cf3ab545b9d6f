#pragma once

#include <gloo/algorithm.h>  // It has all the stand-ins.
